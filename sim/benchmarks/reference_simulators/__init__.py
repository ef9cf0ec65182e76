"""Other simulators of the same RTL, to check and to time the engine against."""
