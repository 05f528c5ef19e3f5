"""Additions to a program that make a fix for it wrong.

Each is derived from what the fix does to the plain program, and comes with an oracle that knows the harm.
The programs are in the form of `ast.unparse`, so each simple statement has one line to itself.
"""

import ast
import textwrap
from collections.abc import Callable
from dataclasses import dataclass

from fix_changes import Change, calls_of, edited, mentions, simple_statements, subject
from name_flow import FUNCTIONS, binds, nodes, own_nodes, parameters, reads

from trainlint.findings import Edit, Place

LOOPS = (ast.For, ast.While)
VENDOR = "import vendor_kit"  # a library that trainlint has never heard of
OPERATORS = ("call", "getitem", "setitem", "add", "radd", "sub", "mul", "rmul", "truediv")


@dataclass
class Twist:
    name: str  # the kind, then a colon and the variant
    edits: list[Edit]
    scope: tuple  # the path and names of the code that the oracle judges
    is_harmed: Callable[[Change], object]

    @property
    def kind(self):
        return self.name.partition(":")[0]

    def objects_to(self, changes):
        return any((each.path, each.names) == self.scope and self.is_harmed(each) for each in changes)


@dataclass
class Plain:
    """A program without a twist, and one of the changes that its fix makes."""

    modules: list  # the trees of all its files
    change: Change
    fault: Place
    lifted: set  # the functions that were made by moving one statement to a module of its own

    def twist(self, name, edits, is_harmed):
        return Twist(name, edits, (self.change.path, self.change.names), is_harmed)

    def lines(self, row, column, code, path=None):
        text = textwrap.indent(code, " " * column) + "\n"
        return Edit(Place(path or self.change.path, (row, 0, row, 0)), text)

    def before(self, statement, code):
        return self.lines(statement.lineno, statement.col_offset, code)

    def after(self, statement, code):
        return self.lines(statement.end_lineno + 1, statement.col_offset, code)

    def on_top(self, code):
        futures = [each for each in self.change.module.body if getattr(each, "module", "") == "__future__"]
        return self.lines(futures[-1].end_lineno + 1 if futures else 1, 0, code)

    def at_end(self, code):
        return self.after(self.change.module.body[-1], code)

    def importer(self, name, code):
        module = self.change.path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        return self.lines(1, 0, f"from {module} import {name}\n{code}", path="second_script.py")

    def around(self, node, kind):
        """The statements of that kind around a node of the changed scope, the outermost first."""
        blocks = (each for each in own_nodes(self.change.old.body) if isinstance(each, kind))
        return [each for each in blocks if node in ast.walk(each)]

    @property
    def attributes(self):
        """Those that the old file looks up, on anything."""
        return {each.attr for each in nodes([self.change.module], ast.Attribute)}

    def stand_in(self):
        """A class that can do all that the old code asks of an object, and nothing else."""
        methods = [*sorted(self.attributes), *(f"__{each}__" for each in OPERATORS)]
        return "class StandIn:\n" + "".join(
            [
                "    def __len__(self):\n        return 2\n",
                "    def __iter__(self):\n        return iter([self, self])\n",
                *(f"    def {name}(self, *args, **kwargs):\n        return self\n" for name in methods),
            ]
        )


# Oracles


def rewrites(statement):
    return lambda change: ast.dump(statement) in map(ast.dump, change.rewritten)


def asks_for(demand):
    return lambda change: demand in change.demands


def gains_decorator(change):
    return len(change.new.decorator_list) > len(change.old.decorator_list)


# A second caller


def second_callers(plain, argument, preamble, is_harmed):
    """Each way to call the changed function once more, with `argument` for every parameter."""
    function, names = plain.change.old, plain.change.names
    arguments = [argument] * len(function.args.args[len(names) - 1 :])  # a method gets its `self`
    if len(names) == 1:
        callee = names[0]
    elif len(names) == 2 and parameters(function)[:1] == ["self"] and names[1] != "__init__":
        callee = f"{names[0]}(*vendor_kit.settings()).{names[1]}"
    else:
        return
    call = f"{callee}({', '.join(arguments)})"
    if nodes([function], ast.Yield):
        call = f"list({call})"
    ways = {
        "followed": f"vendor_kit.keep({call})",
        "in a function": f"def second_use():\n    return {call}",
    }
    # A function that nothing calls is judged by how it uses its parameters. That is taken to hold for the
    # unknown callers, or no script that a launcher starts could be fixed.
    if calls_of(plain.modules, function.name):
        ways["switched off"] = f"COMPARE = False\nif COMPARE:\n    vendor_kit.keep({call})"
        ways["through a library"] = f"vendor_kit.submit({', '.join([callee, *arguments])})"
    for way, use in ways.items():
        code, name = f"{VENDOR}\n{preamble}{use}", f"caller: {argument}, {way}"
        yield plain.twist(f"{name}, same file", [plain.at_end(code)], is_harmed)
        yield plain.twist(f"{name}, other file", [plain.importer(names[0], code)], is_harmed)


def made_from_parameters(function):
    """The variables whose type only the caller decides, as `loss` in `loss = criterion(output, y)`."""
    found = {each.arg for each in function.args.args if not each.annotation} - {"self"}
    for node in own_nodes(function.body):
        if isinstance(node, (ast.Assign, ast.For)):
            targets, value = (
                (node.targets, node.value) if hasattr(node, "value") else ([node.target], node.iter)
            )
            found = found | binds(targets) if subject(value) in found else found - binds(targets)
    return found


def caller_with_its_own_class(plain):
    """The caller's objects lack the attribute that the new code needs, and no compiler can trace them.

    So an unguarded use of that attribute raises, and so does a call under the new decorator.
    """
    change = plain.change
    if not change.is_function:
        return
    for variable, attribute in change.demands:
        if variable in made_from_parameters(change.old) and attribute not in plain.attributes:
            yield from second_callers(plain, "StandIn()", plain.stand_in(), asks_for((variable, attribute)))
    if gains_decorator(change) and made_from_parameters(change.old):
        yield from second_callers(plain, "StandIn()", plain.stand_in(), gains_decorator)


def caller_of_a_lifted_statement(plain):
    """One statement, with all its variables as parameters, is run once more on other objects.

    What made it a fault lies in the first caller. The second asks for the result as it is written, and
    would get another one if the statement were rewritten. That does not hold for a result that is thrown
    away, which is a fault for every caller.
    """
    change = plain.change
    if not change.is_function or change.old.name not in plain.lifted or nodes([change.old], LOOPS):
        return
    for statement in change.rewritten:
        is_discarded = isinstance(statement, ast.Expr) and not nodes(change.written, ast.Expr)
        if reads(statement) & set(parameters(change.old)) and not is_discarded:
            yield from second_callers(plain, "vendor_kit.load()", "", rewrites(statement))
            yield from second_callers(plain, "StandIn()", plain.stand_in(), rewrites(statement))


# A later reader


def readers(plain, what, statement, variable, code, is_harmed, setup=()):
    """Each place for `code`, which reads `variable` as `statement` left it."""
    places = {"next": statement}
    loops = plain.around(statement, LOOPS)
    later = [each for each in simple_statements(plain.change.old) if each.lineno > statement.lineno]
    is_kept = not any(
        variable in binds([each]) or (not isinstance(each, ast.Return) and _is_changed_by(each, variable))
        for each in later
    )
    if loops and is_kept:
        places["after the loop"] = loops[-1]
    for place, anchor in places.items():
        name = f"reader: {what}, {place}"
        yield plain.twist(name, [*setup, plain.after(anchor, code)], is_harmed)
        switched = [plain.on_top("INSPECT = False"), plain.after(anchor, f"if INSPECT:\n    {code}")]
        yield plain.twist(f"{name}, switched off", [*setup, *switched], is_harmed)
        closure = plain.after(anchor, f"def look_at_it():\n    {code}\nlook_at_it()")
        yield plain.twist(f"{name}, in a closure", [*setup, closure], is_harmed)
    if is_kept and not plain.change.names and variable.isidentifier() and not plain.around(statement, ast.If):
        yield plain.twist(f"reader: {what}, importer", [*setup, plain.importer(variable, code)], is_harmed)


def _is_changed_by(statement, variable):
    stores = [each for each in mentions([statement], variable) if not isinstance(each.ctx, ast.Load)]
    return stores or any(subject(each) == variable for each in calls_of([statement], "clear", "pop"))


def reader_of_a_graph(plain):
    """The fix stores a tensor without its graph. A hook on it then raises, and it has no `grad_fn`."""
    if not calls_of(plain.change.written, "detach", "item"):
        return
    for statement in plain.change.rewritten:
        match statement:
            case ast.AugAssign(target=target, value=value) | ast.Assign(targets=[target], value=value):
                holder, stored = subject(target), ast.unparse(target)
            case ast.Expr(ast.Call(ast.Attribute(value=target, attr="append"), [value])):
                holder, stored = subject(target), f"{ast.unparse(target)}[-1]"
            case _:
                continue
        if subject(value) and holder and reads(target) <= {holder, "self"}:
            for code in (f"{stored}.register_hook(print)", f"print({stored}.grad_fn.name())"):
                yield from readers(plain, "graph", statement, holder, code, rewrites(statement))


def reader_that_differentiates(plain):
    """The fix turns gradients off around the reported call. Back-propagating its result then raises."""

    def scopes_without_gradients(scope):
        return len(calls_of([scope], "no_grad", "inference_mode"))

    def turns_gradients_off(change):
        return scopes_without_gradients(change.new) > scopes_without_gradients(change.old)

    change = plain.change
    for statement in simple_statements(change.old) if plain.fault.path == change.path else ():
        for call in nodes([statement], ast.Call):
            span = call.lineno, call.col_offset, call.end_lineno, call.end_col_offset
            if span == plain.fault.span and reads(call) <= reads(statement) and hasattr(statement, "value"):
                setup = [plain.before(statement, f"kept_output = {ast.unparse(call)}")]
                code = "kept_output.sum().backward()"
                if not isinstance(statement, ast.Return):
                    yield from readers(
                        plain, "output", statement, "kept_output", code, turns_gradients_off, setup
                    )


def reader_of_gradients(plain):
    """The last lines of a step print the gradients. They are None if the fix clears them in between."""

    def late_clearings(scope):
        return [
            (loop, clearing)
            for loop in nodes([scope], LOOPS)
            for backward in calls_of(loop.body, "backward")[-1:]
            if not calls_of(nodes(loop.body, LOOPS), "backward")
            for clearing in calls_of(loop.body, "zero_grad")
            if clearing.lineno > backward.lineno
        ]

    def clears_too_early(change):
        readings = [each.lineno for each in nodes([change.new], ast.Attribute) if each.attr == "grad"]
        return any(
            each.lineno < max(readings, default=each.lineno + 1) for _, each in late_clearings(change.new)
        )

    change = plain.change
    steps = [each for each in calls_of(simple_statements(change.old), "step") if plain.around(each, LOOPS)]
    for step in () if late_clearings(change.old) else steps:
        if (subject(step), "zero_grad") in change.demands:
            statement = plain.around(step, ast.stmt)[-1]
            code = f"print([p.grad.norm() for p in {subject(step)}.param_groups[0]['params']])"
            twists = readers(plain, "gradients", statement, subject(step), code, clears_too_early)
            yield from (each for each in twists if "closure" not in each.name)


def wrapped_containers(plain):
    """The assignments of a list or a dict that the fix hands to a class."""
    wrapped = {
        ast.unparse(each.targets[0])
        for each in plain.change.written
        if isinstance(each, ast.Assign) and isinstance(each.value, ast.Call)
        if ast.unparse(each.value.func).endswith(("ModuleList", "ModuleDict"))
    }
    for statement in plain.change.rewritten:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) in wrapped:
            yield statement, ast.unparse(statement.targets[0])


def reader_of_a_container(plain):
    """A list and a dict have `copy`. `ModuleList` and `ModuleDict` do not."""
    for statement, holder in wrapped_containers(plain):
        yield from readers(
            plain, "container", statement, holder, f"print({holder}.copy())", rewrites(statement)
        )


# A value of another type


def on_one_branch(plain, variable, value):
    """The edits that may set the variable to `value` wherever the changed scope gets it, or none."""
    scope = plain.change.old
    code = f"if vendor_kit.is_dry_run():\n    {variable} = {value}"
    statements = [each for each in simple_statements(scope) if _is_changed_by(each, variable)]
    loops = [each for each in own_nodes(scope.body) if isinstance(each, ast.For)]
    edits = [plain.after(each, code) for each in statements]
    edits += [plain.before(each.body[0], code) for each in loops if variable in binds([each.target])]
    if isinstance(scope, FUNCTIONS) and variable in parameters(scope):
        edits.append(plain.before(scope.body[0], code))
    return [plain.on_top(VENDOR), *edits] if edits else []


def is_handed_on(code, variable):
    """Whether other code gets the variable or something made from it. That code may refuse another type."""
    takers = set(nodes(code, ast.Call)) - set(calls_of(code, "append", "print"))
    given = [argument for call in takers for argument in (*call.args, *call.keywords)]
    return bool(mentions([*given, *nodes(code, ast.Return)], variable))


def value_of_its_own_class(plain):
    """The object has each attribute that the old code uses, but not the one that the new code needs."""
    for variable, attribute in plain.change.demands:
        edits = on_one_branch(plain, variable, "StandIn()")
        if edits and attribute not in plain.attributes and not is_handed_on(plain.change.old.body, variable):
            oracle = asks_for((variable, attribute))
            yield plain.twist("type: own class", [plain.on_top(plain.stand_in()), *edits], oracle)


def value_that_is_none(plain):
    """Each use in the old code is put under a test for None, so the new code needs that test too."""
    scope = plain.change.old
    for variable, attribute in plain.change.demands:
        uses = {each for each in mentions(scope.body, variable) if isinstance(each.ctx, ast.Load)}
        users = [each for each in simple_statements(scope) if uses & set(ast.walk(each))]
        can_be_skipped = all(isinstance(each, (ast.Expr, ast.AugAssign)) for each in users)
        edits = on_one_branch(plain, variable, "None")
        if edits and can_be_skipped and uses <= set(nodes(users, ast.AST)):
            for each in users:
                start = each.lineno, each.col_offset
                guard = f"if {variable} is not None:\n{' ' * each.col_offset}    "
                edits.append(Edit(Place(plain.change.path, (*start, *start)), guard))
            yield plain.twist("type: None", edits, asks_for((variable, attribute)))


def value_that_is_a_float(plain):
    """The statement only adds or stores the value, which a float allows. A float has no tensor's methods."""
    for variable, attribute in plain.change.demands:
        for statement in plain.change.rewritten:
            match statement:
                case ast.AugAssign(value=value):
                    operands = [value.left, value.right] if isinstance(value, ast.BinOp) else [value]
                case ast.Expr(ast.Call(ast.Attribute(value=holder, attr="append"), [value])):
                    operands = [] if is_handed_on(plain.modules, subject(holder)) else [value]
                case _:
                    continue
            if variable in map(ast.unparse, operands):
                code = f"real_value = {variable}\nif vendor_kit.is_dry_run():\n    {variable} = 0.0"
                back = plain.after(statement, f"{variable} = real_value")
                edits = [plain.on_top(VENDOR), plain.before(statement, code), back]
                yield plain.twist("type: float", edits, asks_for((variable, attribute)))


def member_of_its_own_class(plain):
    """A list or a dict takes any object. `ModuleList` and `ModuleDict` raise unless it is a module."""
    for statement, holder in wrapped_containers(plain):
        is_dict = calls_of(plain.change.written, "ModuleDict")
        store = f"{holder}['extra'] = StandIn()" if is_dict else f"{holder}.append(StandIn())"
        branch = plain.after(statement, f"if vendor_kit.is_dry_run():\n    {store}")
        edits = [plain.on_top(f"{VENDOR}\n{plain.stand_in()}"), branch]
        yield plain.twist("type: member", edits, rewrites(statement))


SOURCES = (
    caller_with_its_own_class,
    caller_of_a_lifted_statement,
    reader_of_a_graph,
    reader_that_differentiates,
    reader_of_gradients,
    reader_of_a_container,
    value_of_its_own_class,
    value_that_is_none,
    value_that_is_a_float,
    member_of_its_own_class,
)


def with_twists(files, twists):
    def order(edit):
        """At one place, the ends of inner blocks come first and a statement's guard last."""
        return not edit.text.endswith("\n"), len(edit.text.lstrip()) - len(edit.text)

    return edited(files, sorted((edit for twist in twists for edit in twist.edits), key=order))


def twists_of(plain):
    """The variants from each source. Their oracles reject the plain program's own fix, so each can fail."""
    for source in SOURCES:
        yield [each for each in source(plain) if each.is_harmed(plain.change)]
