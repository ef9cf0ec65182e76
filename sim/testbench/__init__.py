"""Build and launch cocotb benches, which are found by module name."""
