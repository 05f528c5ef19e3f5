"""Fixes for early stopping and for keeping the best weights."""
