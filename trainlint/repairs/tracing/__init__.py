"""Fixes for functions that are differentiated or compiled."""
