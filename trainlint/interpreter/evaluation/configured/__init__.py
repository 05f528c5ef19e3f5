"""Follow a program under one shipped configuration. Start with `calls`."""
