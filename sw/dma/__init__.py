"""Turns phases of loads, kernel calls and stores into a program. It knows nothing of FFTs."""
