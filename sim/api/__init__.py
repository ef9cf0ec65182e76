"""The functions that users call: FFTs, the correlator and programs."""
