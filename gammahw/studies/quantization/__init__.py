"""Word lengths: the parts that `study` and `optimize` are made of."""
