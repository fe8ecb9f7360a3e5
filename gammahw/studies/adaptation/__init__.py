"""Learning, for any datapath: the choice of its steps."""
