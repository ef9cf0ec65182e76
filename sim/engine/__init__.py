"""The block-wise simulation engine."""
