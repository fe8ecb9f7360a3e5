"""SPICE: netlist text, test decks, users' model files, and runs of ngspice."""
