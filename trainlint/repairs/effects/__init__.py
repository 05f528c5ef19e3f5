"""Fixes that make a statement take effect."""
