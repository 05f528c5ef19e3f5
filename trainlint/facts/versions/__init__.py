"""The versions that a program runs on, and what they lack."""
