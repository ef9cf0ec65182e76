"""One run of a program on the engine: buses, watchdog, report and the host's view of memory."""
