"""The parts of `simulate`: completing a design, running it in blocks, and the result."""
