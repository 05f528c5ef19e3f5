"""Run the interpreter from each entry point of a file, and finish the trace. Start with `following`."""
