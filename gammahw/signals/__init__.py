"""Reading and writing signals, and the built-in stimuli."""
