"""Generators of the kernels that FFT plans call."""
