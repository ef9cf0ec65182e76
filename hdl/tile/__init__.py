"""The logic that connects a core to its DTA, its D-cache and the networks."""
