"""What is measured on a circuit, the checks on it, and advice."""
