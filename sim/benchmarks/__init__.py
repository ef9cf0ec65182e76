"""Wall-time benchmarks: the engine against its peers, and every command."""
