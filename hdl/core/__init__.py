"""The dual-issue core, its instruction set and its scratchpad."""
