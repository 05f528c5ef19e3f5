"""What a fix does to a project, read from the code before and after it. Shares nothing with the linter."""

import ast
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache

from name_flow import DEFINITIONS, FUNCTIONS, IMPORTS, binds, nodes, own_nodes

parsed = lru_cache(maxsize=256)(ast.parse)


def edited(files, edits):
    """The files after the edits. An edit may start a new file."""
    result = dict(files)
    for edit in sorted(edits, key=lambda each: each.place)[::-1]:  # insertions at one place keep their order
        path, (row, column, end_row, end_column) = edit.place.path, edit.place.span
        text = result.get(path, "").encode()
        lines = text.splitlines(keepends=True)
        start = sum(map(len, lines[: row - 1])) + column
        end = sum(map(len, lines[: end_row - 1])) + end_column
        result[path] = (text[:start] + edit.text.encode() + text[end:]).decode()
    return result


def scopes(tree, names=()):
    """The module and the functions and classes in it, each with the names that lead to it."""
    yield names, tree
    for node in own_nodes(tree.body):
        if isinstance(node, DEFINITIONS):
            yield from scopes(node, (*names, node.name))


def subject(value):
    """The variable that starts a chain: `loss` in `loss.cpu()[0] / 2`, or `self.net` in `self.net(x)`."""
    match value:
        case ast.Name() | ast.Attribute(value=ast.Name(id="self")):
            return ast.unparse(value)
        case ast.Attribute(value=inner) | ast.Subscript(value=inner) | ast.Call(func=inner):
            return subject(inner)
        case ast.BinOp(left=inner):
            return subject(inner)
    return None


def mentions(code, variable):
    return [each for each in nodes(code, (ast.Name, ast.Attribute)) if ast.unparse(each) == variable]


def calls_of(code, *names):
    calls = nodes(code, ast.Call)
    return [each for each in calls if ast.unparse(each.func).rpartition(".")[2] in names]


def unguarded_lookups(scope):
    """Counts each variable and attribute, as in `loss.item()`, but not under a test of that variable."""
    found = Counter()

    def search(node, tests):
        is_lookup = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
        variable = subject(node.value) if is_lookup else None
        if variable and not mentions(tests, variable):
            found[variable, node.attr] += 1
        for child in () if isinstance(node, DEFINITIONS) else ast.iter_child_nodes(node):
            is_guarded = isinstance(node, (ast.If, ast.IfExp)) and child is not node.test
            search(child, [*tests, node.test] if is_guarded else tests)

    for statement in scope.body:
        search(statement, [])
    return found


def simple_statements(scope):
    return [
        each for each in own_nodes(scope.body) if isinstance(each, ast.stmt) and not hasattr(each, "body")
    ]


@dataclass
class Change:
    """One module, class or function, before and after a fix."""

    path: str
    names: tuple
    module: ast.Module
    old: ast.AST
    new: ast.AST

    @property
    def is_function(self):
        return isinstance(self.old, FUNCTIONS)

    @cached_property
    def rewritten(self):
        """The simple statements that the fix changes or deletes."""
        return _missing_from(self.new, self.old)

    @cached_property
    def written(self):
        """The simple statements that the fix brings."""
        return _missing_from(self.old, self.new)

    @cached_property
    def demands(self):
        """The variables of the old code, each with an attribute that only the new code needs of it."""
        imported = binds(nodes([self.module], IMPORTS))
        added = unguarded_lookups(self.new) - unguarded_lookups(self.old)
        return sorted(
            (variable, attribute)
            for variable, attribute in added
            if variable not in {"self", *imported} and mentions(self.old.body, variable)
        )


def _missing_from(other, scope):
    kept = {ast.dump(each) for each in simple_statements(other)}
    return [each for each in simple_statements(scope) if ast.dump(each) not in kept]


def changes(before, after):
    for path, text in before.items():
        if after[path] != text and path.endswith(".py"):
            new = dict(scopes(parsed(after[path])))
            for names, old in dict(scopes(parsed(text))).items():
                if names in new and ast.dump(old) != ast.dump(new[names]):
                    yield Change(path, names, parsed(text), old, new[names])
