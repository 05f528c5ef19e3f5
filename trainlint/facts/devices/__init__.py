"""Devices: where ops are placed, when settings are read, who claims memory, and what is copied."""
