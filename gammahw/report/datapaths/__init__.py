"""What `verify` shows of each kind of datapath: its summary and its blocks."""
