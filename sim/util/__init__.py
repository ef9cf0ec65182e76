"""Output files, subprocesses, tables and progress, which know nothing of the chip."""
