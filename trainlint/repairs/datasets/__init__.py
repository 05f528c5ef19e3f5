"""Fixes for input pipelines and samplers."""
