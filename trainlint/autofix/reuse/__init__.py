"""What the codemods share that build something once, where it was built on every pass."""
