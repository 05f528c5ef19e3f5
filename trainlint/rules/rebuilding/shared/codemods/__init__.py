"""Codemods that build something once where a loop built it on every iteration."""
