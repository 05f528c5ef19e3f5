"""In what order things happen. Only this package, and `Program`'s index, read positions in the trace.

- `paths`: what happens before, after or between events, or in the same iteration as one? Ask this first.
- `states`: is a model in evaluation mode here, or a scaler fitted?
- `repetition`: does a loop run an event on every iteration, again and again, or only a few times?
- `guards`: which scopes and tests is an event under?
- `positions`: the order in which the code was followed, for sorting and for bounding a search.
- `agreement`: whether tests can hold together, which `paths` and `states` rest on.

A loop is taken to run at least once, and the body of a `try` to run to its end.
"""
