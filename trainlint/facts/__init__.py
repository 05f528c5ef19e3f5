"""The questions that rules ask of a followed program.

The modules here serve rules of every family, and each folder covers one subject. A question is a function
whose first argument, after `program`, is the "it" of its docstring. Code is "out of sight" where it was not
followed and no table describes it. `may_...` says yes where such code leaves the answer open.
"""

from trainlint.facts.program import Program, remembered
from trainlint.facts.reports import Report, route, step

__all__ = ["Program", "Report", "remembered", "route", "step"]
