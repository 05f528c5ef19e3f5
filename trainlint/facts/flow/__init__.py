"""Where values come from, and where they go.

A `Way` says in which sense one value comes from another:

    OBJECT, CONTENTS      the same object; or the same, or held in a list, tuple or dict
    PART_OF               an attribute or an item of it, as `model.layers[0]` is of `model`
    SAME_NUMBERS          a copy or a conversion, as in `loss.detach().item()`
    ALL_ROWS, ROWS        all the rows of an array; or some of them
    GRADIENT              a result that a gradient flows back from
    NUMBERS, ANYTHING     computed from its numbers; or from anything about it, its shape included

Each way looks through branches, loop variables and the items of known containers. Narrow one with
`.inside(context)`, `.since(event)`, `.in_one_iteration(loop)` or `.stopping_at(test)`, widen one with
`.also(step)`, or make your own with `Way(step)`.

    Does this value come from that one?        comes_from(program, value, source, way)
    What may it come from?                     sources_of, first_sources_of, find_source, is_source_of
    What may come from it, or use it?          reached_by, uses_of, dependents_of, readers_of
    Does it differ between iterations?         varies_with(program, value, loop)
    Is it one object throughout a loop?        stays_same_object(value, loop)

`comes_from` tells always from maybe, so findings rest on it. The lists hold all that is possible on any
branch or iteration, which is what a fix has to allow for.
"""
