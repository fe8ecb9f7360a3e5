"""The parts of `tolerance`: running trials, and what is read from them."""
