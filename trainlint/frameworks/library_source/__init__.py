"""Read an installed library's names, classes and signatures from its source, without importing it.

`definitions.LibrarySource` is the entry point. `check` never uses this package, so findings do not
depend on what is installed.
"""
