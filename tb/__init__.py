"""cocotb benches on the emitted Verilog: one module per block, built from ``kit``."""
