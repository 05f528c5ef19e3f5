"""Fixes that build once what a loop builds again and again."""
