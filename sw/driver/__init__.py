"""The driver API that a program uses on one core, over that core's bus."""
