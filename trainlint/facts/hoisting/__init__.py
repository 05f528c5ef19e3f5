"""What a fix must know before it builds something once and reuses it.

- `inert_calls`: does a call do nothing but make its result?
- `in_place`: which arrays and lists may a loop change?
- `variation`: what is a value made from, and may any of that differ between iterations?
- `rebinding`: which names and attributes may be set again?

These doubt more than `flow` and `objects` do: unknown code may change all that it gets, also through a view.
"""
