"""Code generated from a program: SystemVerilog and C."""
