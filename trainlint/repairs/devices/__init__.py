"""Fixes for device scopes and for the sessions that place ops by them."""
