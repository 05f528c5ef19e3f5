"""Which versions a project declares, and where. Start with `declarations`."""

from trainlint.dependencies.formats import is_dependency_file

__all__ = ["is_dependency_file"]
