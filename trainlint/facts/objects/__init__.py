"""Objects: aliases, wrappers, parts, and what unknown code can do.

    Are two values one object?                       relations.same_object
    Is one a layer, attribute or item of another?    relations.is_part_of
    Which objects may a value be?                    aliases.objects, to use as keys
    Is a model used through `DDP(model)`?            aliases.wrappers_around
    What does an object hold?                        parts.held_by, parts.all_layers
    Who made it: unknown code, a caller?             makers.made_by, makers.source_made_by
    Is an unknown `x.step()` perhaps a step?         Call.may_act_as
    May a step or a clearing hide in unknown code?   unknown_code.happens_in_unknown_code
    What could it be, by its name and arguments?     purposes, which `unknown_code` asks
    Which unknown calls can reach it?                unknown_code.unknown_calls
    Is it changed in place?                          changes.is_changed, changes.changed_by_unknown_code
    Does unknown code ever get it?                   escapes.is_shared, escapes.unknown_calls_given
    Or one of its methods, to call later?            escapes.is_method_shared
    May an unknown library have hooked a layer?      escapes.is_shared_with_library

Ask for a role where there is one: what unknown code may do depends on it. To ask about the time
between two events, pass the events between them as `during`.
"""
