"""Fixes that detach tensors, clear gradients or stop recording them."""
