"""A core's data cache."""
