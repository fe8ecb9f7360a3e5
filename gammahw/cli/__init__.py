"""Arguments and exit status; no logic."""
