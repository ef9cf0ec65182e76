"""Monitors that record a run: its timeline, packets and log messages."""
