"""Check a file again under the configurations that its project ships. Start with `checking`."""
