"""Start the interpreter at each place where a file's code may begin, and finish the trace."""
