"""Digital datapaths, each written once as a graph."""
