"""Any datapath that runs on one long record of an input and a desired signal."""
