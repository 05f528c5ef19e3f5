"""An abstract interpreter: it walks one file's code, without running it, and records what it would do.

Calls of the project's own functions are walked inline ("followed"), and each loop body is walked once. The
result is a `Trace`: events in order, each with the values that it uses and the context that it happens in.
The modules here define a trace, and are all that the facts read. `entries` and `evaluation` build one.
"""
