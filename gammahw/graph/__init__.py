"""Formats, the dataflow graph and its lowering."""
