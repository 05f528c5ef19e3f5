"""Follow one file's code through the project, without running it, and record what it would do.

Calls of the project's own functions are followed inline and each loop body is passed once. The result
is a `Trace`: events in order, each with the values that it uses and the context that it happens in.

The modules here describe a trace, and are all that the facts read. `entries` and `interpreter` make one.
"""
