"""Lower LibCST's statements to records, and with them a whole file."""

from collections import Counter
from collections.abc import Iterator, Sequence

import libcst as cst

from trainlint import syntax
from trainlint.sources import Problem
from trainlint.syntax.expressions import SYMBOLS, Expressions, identifier
from trainlint.syntax.literals import pieces_of

_LEAVING: dict[type[cst.CSTNode], syntax.Keyword] = {
    cst.Raise: "raise",
    cst.Break: "break",
    cst.Continue: "continue",
}


def lower(
    file: syntax.File, module: cst.Module, problems: tuple[Problem, ...]
) -> tuple[syntax.Summary, list[cst.CSTNode]]:
    """The summary of `module`, and the nodes that its records' numbers stand for."""
    walk = _Statements(file)
    body = walk.block(module)
    rebound = frozenset(walk.outer_anywhere.union(walk.stored_attributes))
    is_script = any(map(_does_work, body))
    declared = _declared(body, walk.bound)
    return syntax.Summary(body, declared, is_script, rebound, frozenset(walk.mentioned), problems), walk.nodes


def _declared(body: list[syntax.Statement], assigned: list[str]) -> dict[str, int]:
    positions: dict[str, list[int]] = {}
    rebindings = Counter(assigned)
    for position, statement in enumerate(body):
        match statement:
            case syntax.Function(name=name) | syntax.Class(name=name):
                pass
            case syntax.Import() if statement.member != "*":
                name = statement.alias or statement.member or statement.module.partition(".")[0]
            case syntax.Assign(targets=[syntax.Name(name=name)]):
                rebindings[name] -= 1
            case _:
                continue
        positions.setdefault(name, []).append(position)
    return {name: found[0] for name, found in positions.items() if len(found) == 1 and not rebindings[name]}


def _does_work(statement: syntax.Statement) -> bool:
    if isinstance(statement, syntax.If):
        return any(map(_does_work, (*statement.body, *statement.otherwise)))
    if isinstance(statement, syntax.Assign):  # such as setting an environment variable
        return not isinstance(statement.targets[0], (syntax.Name, syntax.Display))
    return isinstance(statement, (syntax.Evaluate, syntax.Repeat, syntax.With))


class _Statements(Expressions):
    def __init__(self, file: syntax.File) -> None:
        super().__init__(file)
        self.outer_anywhere: set[str] = set()
        self._outer_names: dict[str, bool] = {}

    def block(self, suite: cst.Module | cst.BaseSuite) -> list[syntax.Statement]:
        statements: list[syntax.Statement] = []
        for node in _statements_in(suite):
            statements += self._statement(node)
        return statements

    def _clause(self, node: cst.If | cst.Else | cst.Finally | None) -> list[syntax.Statement]:
        if isinstance(node, cst.If):  # an `elif`
            return self._statement(node)
        return self.block(node.body) if node else []

    def _statement(self, node: cst.CSTNode) -> list[syntax.Statement]:
        file, number, expression = self.file, self.number(node), self.expression
        match node:
            case cst.Assign():
                stored = [self.target(target.target) for target in node.targets]
                return [syntax.Assign(file, number, stored, expression(node.value))]
            case cst.Expr():
                return (
                    [] if _is_literal(node.value) else [syntax.Evaluate(file, number, expression(node.value))]
                )
            case cst.If():
                test = expression(node.test)
                return [syntax.If(file, number, test, self.block(node.body), self._clause(node.orelse))]
            case cst.Return():
                return [syntax.Leave(file, number, "return", self.optional(node.value))]
            case cst.FunctionDef():
                return [self._function(number, node)]
            case cst.Import() | cst.ImportFrom():
                return list(self._imports(node))
            case cst.For():
                return [self._loop(number, node, node.target, node.iter)]
            case cst.While():
                return [self._loop(number, node, None, node.test)]
            case cst.AugAssign():
                symbol = SYMBOLS[type(node.operator)]
                return [
                    syntax.Augment(file, number, self.target(node.target), symbol, expression(node.value))
                ]
            case cst.AnnAssign(target=target, value=value) | cst.TypeAlias(name=target, value=value) if value:
                return [syntax.Assign(file, number, [self.target(target)], expression(value))]
            case cst.With():
                items = [
                    (expression(item.item), self.target(item.asname.name) if item.asname else None)
                    for item in node.items
                ]
                return [syntax.With(file, number, items, self.block(node.body))]
            case cst.ClassDef():
                return [self._class(number, node)]
            case cst.Raise() | cst.Break() | cst.Continue():
                return [syntax.Leave(file, number, _LEAVING[type(node)], None)]
            case cst.Assert():
                return [syntax.Assert(file, number, expression(node.test))]
            case cst.Del(target=cst.Tuple(lpar=[], elements=elements)):
                return [syntax.Delete(file, number, [self.target(element) for element in elements])]
            case cst.Del():
                return [syntax.Delete(file, number, [self.target(node.target)])]
            case cst.Global() | cst.Nonlocal():
                names = [identifier(item.name) for item in node.names]
                self._outer_names.update(dict.fromkeys(names, isinstance(node, cst.Global)))
                self.outer_anywhere.update(names)
            case cst.Try() | cst.TryStar():
                return [self._try(number, node)]
            case cst.Match():
                return [syntax.Evaluate(file, number, expression(node.subject)), *self._cases(node.cases)]
        return []

    def _imports(self, node: cst.Import | cst.ImportFrom) -> Iterator[syntax.Import]:
        for item in [node.names] if isinstance(node.names, cst.ImportStar) else node.names:
            name, alias = "*", None
            if isinstance(item, cst.ImportAlias):
                name, alias = _dotted(item.name), _dotted(item.asname.name) if item.asname else None
            if isinstance(node, cst.Import):
                yield syntax.Import(self.file, self.number(item), name, 0, None, alias)
            else:
                module, level = _dotted(node.module), len(node.relative)
                yield syntax.Import(self.file, self.number(item), module, level, name, alias)

    def _function(self, number: int, node: cst.FunctionDef) -> syntax.Function:
        name, parameters, decorators = (
            identifier(node.name),
            self.parameters(node.params),
            self._decorators(node),
        )
        around = self.bound, self.saw_yield, self._outer_names
        self.bound, self.saw_yield, self._outer_names = [], False, {}
        stored_before = len(self.stored_attributes)
        body = self.unpackings(parameters) + self.block(node.body)
        if name == "__init__":
            del self.stored_attributes[stored_before:]
        function = syntax.Function(
            self.file, number, name, parameters, body, decorators, self._outer_names, self.saw_yield
        )
        self.bound, self.saw_yield, self._outer_names = around
        return function

    def _class(self, number: int, node: cst.ClassDef) -> syntax.Class:
        annotated = [line.target for line in _statements_in(node.body) if type(line) is cst.AnnAssign]
        fields = [identifier(target) for target in annotated if isinstance(target, cst.Name)]
        arguments = (*node.bases, *node.keywords)
        bases = [self.argument(base) for base in arguments if not base.keyword and base.star != "**"]
        keywords = [
            (identifier(given.keyword), self.expression(given.value)) for given in arguments if given.keyword
        ]
        decorators, bound_before = self._decorators(node), len(self.bound)
        body = self.block(node.body)
        declared = _declared(body, self.bound[bound_before:])
        del self.bound[bound_before:]
        return syntax.Class(
            self.file, number, identifier(node.name), bases, body, decorators, fields, declared, keywords
        )

    def _decorators(self, node: cst.FunctionDef | cst.ClassDef) -> list[syntax.Expression]:
        return [self.expression(line.decorator) for line in node.decorators]

    def _loop(
        self, number: int, node: cst.For | cst.While, target: cst.CSTNode | None, source: cst.CSTNode
    ) -> syntax.Repeat:
        bound_before = len(self.bound)
        header = self.target(target) if target else None, self.expression(source)
        body = self.block(node.body)
        assigned = frozenset(self.bound[bound_before:])
        return syntax.Repeat(self.file, number, *header, body, self._clause(node.orelse), assigned)

    def _try(self, number: int, node: cst.Try | cst.TryStar) -> syntax.Try:
        body = self.block(node.body)
        handlers = [
            syntax.Handler(
                self.file, self.number(handler), self.optional(handler.type), self.block(handler.body)
            )
            for handler in node.handlers
        ]
        return syntax.Try(
            self.file, number, body, handlers, self._clause(node.orelse), self._clause(node.finalbody)
        )

    def _cases(self, cases: Sequence[cst.MatchCase]) -> list[syntax.Statement]:
        """A chain of `if` statements whose tests are unknown."""
        chain: list[syntax.Statement] = []
        rest = chain
        for case in cases:
            test = self.unknown(case.pattern)
            at = self.file, test.number
            names: list[syntax.Expression] = [syntax.Name(*at, name) for name in _captured(case.pattern)]
            branch = syntax.If(*at, test, [syntax.Assign(*at, names, test), *self.block(case.body)], [])
            rest.append(branch)
            rest = branch.otherwise
        return chain


def _statements_in(suite: cst.Module | cst.BaseSuite) -> Iterator[cst.CSTNode]:
    """LibCST wraps the simple statements of each line in a node for that line."""
    for node in suite.body:
        if type(node) is cst.SimpleStatementLine:
            yield from node.body
        else:
            yield node


def _is_literal(node: cst.BaseExpression) -> bool:
    """Such as a docstring or `...`, which does nothing as a statement."""
    if type(node) is cst.Call:
        return False
    if isinstance(node, cst.BaseString):
        return all(isinstance(piece, cst.SimpleString) for piece in pieces_of(node))
    is_keyword = isinstance(node, cst.Name) and node.value in ("True", "False", "None")
    return is_keyword or isinstance(node, cst.BaseNumber | cst.Ellipsis)


def _dotted(name: cst.BaseExpression | None) -> str:
    if isinstance(name, cst.Attribute):
        return f"{_dotted(name.value)}.{identifier(name.attr)}"
    return identifier(name) if isinstance(name, cst.Name) else ""


def _captured(node: cst.CSTNode) -> Iterator[str]:
    """The names that a `case` pattern binds."""
    if isinstance(node, cst.MatchAs | cst.MatchStar) and node.name:
        yield identifier(node.name)
    for child in node.children:
        yield from _captured(child)
