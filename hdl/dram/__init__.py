"""The DRAM controller: its request queue, command scheduler and interfaces."""
