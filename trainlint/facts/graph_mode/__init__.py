"""TensorFlow's graph mode: what builds a graph, and what runs it."""
