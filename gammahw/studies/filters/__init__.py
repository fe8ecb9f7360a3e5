"""The filter as a datapath, with what linear theory knows of it."""
