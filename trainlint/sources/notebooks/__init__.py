"""Jupyter notebooks: their cells as plain Python, and edits of those cells in the notebook's JSON."""
