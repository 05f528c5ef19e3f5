"""A run as a whole: its seeds, its early stopping and its best weights."""
