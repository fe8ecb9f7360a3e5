"""The networks as datapaths."""
