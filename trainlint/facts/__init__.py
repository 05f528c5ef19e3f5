"""The questions that rules ask of a followed program. Each module here serves two rules or more.

`order`, `flow`, `objects` and `training` are the four primitives, which answer always, never or maybe.
"Unknown code" is code that was not followed and that no model describes. A function called `may_...` says
yes where such code leaves the answer open.

Below the primitives lie `program`, `answers`, `call_stack`, `constants`, `loops` and `libraries`. The rest
are subjects that are built on them, such as `gradients`, `models`, `datasets` and `graph_mode`.
"""
