"""The code as it is written, including what the trace leaves out. Fixes need this to know where to edit.

- `searching`: which calls, names and attributes does some code have, whether or not it runs?
- `statements`: where does an event stand in its block?
- `expressions`: which code gives a value, and may that code be repeated elsewhere?
- `variable_reads`: which reads may an assignment reach?
- `places`: where in a file is a piece of code?
"""
