"""SystemVerilog, test benches and simulator runners."""
