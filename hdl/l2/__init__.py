"""The L2 banks, the sync unit and their connection to DRAM."""
