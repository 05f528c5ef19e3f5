"""Decide from the facts whether a fault can be mended, and how: a folder per subject, as in `facts`."""
