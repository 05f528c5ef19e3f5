"""Gradients: what records, keeps, clears and uses them."""
