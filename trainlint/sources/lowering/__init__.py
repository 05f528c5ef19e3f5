"""Parse syntax that is newer than the running Python. `parsing` is the way in."""
