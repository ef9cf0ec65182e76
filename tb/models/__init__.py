"""Reference models and stimulus generators that the benches share."""
