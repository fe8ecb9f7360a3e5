"""Networks in fixed point: derived formats, evaluation, and their side of each command."""
