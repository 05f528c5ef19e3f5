"""Models: their layers, their parameters and their modes."""
