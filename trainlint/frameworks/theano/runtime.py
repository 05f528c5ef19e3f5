"""Theano and its successors read their flags when they are imported."""
