"""TensorFlow's graph mode.

- `graphs`: is the program in graph mode, which events add nodes, and which calls run the graph?
- `repeated_runs`: does a loop keep running one graph, or is each iteration a trial of its own?
- `unknown_code`: may a call into an unknown library build or run a graph?
"""
