"""Fixes that replace a removed API."""
