"""The C printer: a datapath as bit-true C99."""
