"""The built-in solver: a circuit's equations, and their responses."""
