"""What `rtl`, `check` and the test helpers share."""
