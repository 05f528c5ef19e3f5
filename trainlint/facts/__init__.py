"""The questions that rules ask of a followed program. Each module here serves two rules or more.

`order`, `flow`, `objects` and `training` are the four primitives, which answer always, never or maybe.
The other modules are subjects that are built on them. "Unknown code" is code that was not followed and
that no model describes; a function called `may_...` says yes where such code leaves the answer open.
"""
