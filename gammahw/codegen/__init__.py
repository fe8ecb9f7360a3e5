"""Code generated from a program: SystemVerilog."""
