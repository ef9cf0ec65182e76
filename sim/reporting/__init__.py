"""The HTML report of a run, and plots of signals."""
