"""Slices that cut data into batches: which they are, and which rows they take."""
