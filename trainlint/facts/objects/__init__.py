"""Which object a value is, what it holds, and what unknown code can do to it."""
