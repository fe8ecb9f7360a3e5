"""SystemVerilog from a graph, its test bench and vectors, and the tools that run them."""
