"""Statements that have no effect: dropped results, and attributes that nothing reads."""
