"""The adaptive filter as one circuit: setting it up, checking it, and what its faults do to μ."""
