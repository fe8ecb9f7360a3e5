"""The AXI wrapper of a generated module, and the C header of its registers."""
