"""Collect the changes that codemods make to the tree of a file, and derive edits from them."""
