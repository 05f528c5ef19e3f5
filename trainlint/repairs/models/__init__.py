"""Fixes for how models hold their layers, and for how they are called."""
