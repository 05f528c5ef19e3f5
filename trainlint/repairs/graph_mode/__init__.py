"""Fixes for state that a TensorFlow graph keeps, or fails to keep."""
