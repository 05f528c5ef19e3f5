"""Compare what model files claim with the source of the libraries.

A model has one canonical name for all spellings of an API, in every release: `tensorflow.Session` is
`tensorflow.compat.v1.Session` today. So a claim holds if it holds for some spelling that the aliases lead to
that name, in one of the installations. A *place* is an installation and a definition in it.
"""

import re
from collections import defaultdict
from functools import cache
from itertools import islice
from typing import NamedTuple

from trainlint.frameworks.library_source.signatures import signatures
from trainlint.frameworks.patterns import matches
from trainlint.frameworks.rows import RECEIVER
from trainlint.frameworks.schema import KEYWORD_ONLY

CALL_BODIES = ("call", "forward", "construct")  # `__call__` hands its arguments on to one of these


class Claim(NamedTuple):
    about: str  # "names", "signatures", "aliases", "methods" or "method-signatures"
    name: str


class Audit:
    """`models` are read model files. `hints` has the tables of model_sources.toml."""

    def __init__(self, models, installations, hints):
        self.installations = installations
        self.lazy_modules = hints.get("lazy-modules", {})
        self.counterparts = hints.get("counterparts", "").split()
        self.aliases = {alias: name for model in models for alias, name in model.aliases.items()}

        self.children = defaultdict(set)
        for name in (
            *(name for model in models for name in _names(model) if "*" not in name),
            *self.aliases,
            *self.aliases.values(),
        ):
            parts = name.split(".")
            for depth, part in enumerate(parts):
                self.children[".".join(parts[:depth])].add(part)
        self.written = defaultdict(set)  # the places of each name, before its last part is read as an alias
        self.canonical = defaultdict(set)
        for source in installations:
            self._explore(source, "", None)
        for model in models:
            for name, tables in model.functions.items():
                for owner, table in tables:
                    if "*" in _claimed(name):
                        covered = _covered(
                            installations, owner, name.removeprefix(f"{owner}."), table.excluding
                        )
                        self.canonical[name].update(islice(covered, 1))  # `*Model` covers hundreds

        self.classes = defaultdict(set)
        for model in models:
            for name, tables in model.functions.items():
                for _, table in tables:
                    self.classes[table.returns] |= self.canonical[name]
        for kind, names in hints.get("classes", {}).items():
            for name in names.split():
                places = {(source, found) for source in installations if (found := source.find(name))}
                assert places, f"the class {name} does not exist"
                self.classes[kind] |= places

    def _explore(self, source, parent, owner):
        """Find every definition to which the interpreter would give a modelled name."""
        for child in sorted(self.children[parent]):
            name = f"{parent}.{child}" if parent else child
            member = source.member(owner, child) if owner else source.find(child)
            attached = map(source.find, self.lazy_modules.get(name, "").split())
            hidden = next(source.modules(f"{owner.name}.{child}"), None) if owner and member else None
            for found in filter(None, (member, hidden, *attached)):  # a function may hide a submodule
                self.written[name].add((source, found))
                canonical = self.aliases.get(name, name)
                if (source, found) not in self.canonical[canonical]:
                    self.canonical[canonical].add((source, found))
                    self._explore(source, canonical, found)

    def verdicts(self, model):
        """For each claim of `model`, what is wrong with it, or None."""
        verdicts = {}
        for claim, problem in self._checks(model):
            verdicts[claim] = verdicts.get(claim) or problem
        return verdicts

    def _checks(self, model):
        for name in _names(model):
            yield (
                Claim("names", name),
                None if self.canonical[name] or self.written[name] else "does not exist",
            )
        for name, tables in model.functions.items():
            for _, table in tables:
                if table.signature:
                    yield Claim("signatures", name), _signature_problem(self.canonical[name], table.signature)
        for alias in model.aliases:
            yield Claim("aliases", alias), self._alias_problem(alias)
        for kind, method, signature in _methods(model):
            problem = None if self._members(kind, [method]) else "is in none of the kind's classes"
            yield Claim("methods", f"{kind}.{method}"), problem
            if signature:
                places = self._members(kind, [method, *CALL_BODIES] if method == "__call__" else [method])
                yield Claim("method-signatures", f"{kind}.{method}"), _signature_problem(places, signature)

    def _members(self, kind, names):
        classes = [(source, owner) for source, owner in self.classes[kind] if owner.kind == "class"]
        return [
            (source, found)
            for source, owner in classes
            for name in names
            if (found := source.member(owner, name))
        ]

    def _alias_problem(self, alias):
        places, target = self.written[alias], self.aliases[alias]
        if not places:
            return "does not exist"
        if alias in self.counterparts:
            has_names = any(
                source.member(module, name) for source, module in places for name in self.children[target]
            )
            return None if has_names else f"has none of the names of {target}"
        if any(_are_same(one, other) for one in places for other in self.written[target]):
            return None
        same, different = self._compare_members(alias)
        if different:
            return f"has another definition than {target} of {', '.join(sorted(different))}"
        return None if same or self._holds_alias(alias) else f"shares no definition with {target}"

    def _compare_members(self, alias):
        """Of the modelled names that both modules have, those that are one definition, and the others."""
        target = self.aliases[alias]
        same, unlike = set(), set()
        for source, module in self.written[alias]:
            others = [
                other for place, other in self.canonical[target] - self.written[alias] if place is source
            ]
            for name in self.children[target]:
                ours = source.member(module, name)
                for theirs in filter(None, (source.member(other, name) for other in others)) if ours else ():
                    if _are_same((source, ours), (source, theirs)):
                        same.add(name)
                    elif _is_api(ours) and _is_api(theirs):
                        unlike.add(name)
        return same, unlike - same

    def _holds_alias(self, alias):
        """Whether `alias` is a package on the way to a module that has an alias too."""
        target = self.aliases[alias]
        return any(
            f"{target}.{name}" in self.aliases and source.find(f"{package.name}.{name}")
            for source, package in self.written[alias]
            for name in self.children[target]
        )


def _names(model):
    """The dotted names in `model`. `torch.nn.*` claims only that its module exists, and `*Loss` a match."""
    yield from model.file.frameworks.split()
    for name, tables in model.functions.items():
        yield _claimed(name)
        excluded = (f"{owner}.{other}" for owner, table in tables for other in table.excluding.split())
        yield from (other for other in excluded if "*" not in other)


def _claimed(name):
    module, _, last = name.rpartition(".")
    return module if last in ("*", "**") and "*" not in module else name


def _covered(installations, owner, pattern, excluding):
    """The places of the definitions that `pattern` covers in the modules or classes `owner`."""
    package = owner.partition("*")[0].rpartition(".")[0] if "*" in owner else owner
    is_method = "*" not in pattern and "*" in owner and not owner.endswith(("**", ".*"))
    for source in installations:
        for module, name in _defined_under(source, package):
            dotted = f"{module}.{name}"
            if is_method:
                spellings = [f"{dotted}.{pattern}"] if matches(owner, dotted) else []
            elif matches(pattern, name) and not matches(excluding, name):
                spellings = (f"{parent}.{name}" for parent in _parents(dotted) if matches(owner, parent))
            else:
                continue
            if found := next(filter(None, map(source.find, spellings)), None):
                yield source, found


@cache
def _defined_under(source, package):
    """Each module with each class and function in it. Searching the text is much quicker than parsing it."""
    return [
        (module.name, name.decode())
        for module in source.modules(package)
        if module.path
        for name in re.findall(rb"\n(?:class|def) (\w+)", b"\n" + module.path.read_bytes())
    ]


def _parents(name):
    while name := name.rpartition(".")[0]:
        yield name


def _methods(model):
    """The kind, name and signature of each method that `model` describes, takes as a hook or as evidence."""
    for table in model.file.methods:
        for kind in table.owners.split():
            yield from ((kind, name, table.signature) for name in table.names.split() if name != "*")
    for table in model.file.hooks:
        yield from ((kind, name, "") for kind in table.of.split() for name in table.names.split())
    for table in model.file.evidence:
        yield from ((table.kind, use.partition("(")[0], "") for use in " ".join(table.uses).split())


def _is_api(definition):
    return definition.kind in ("class", "function")


def _are_same(one, other):
    """A subclass counts too: a deprecated name is often a thin subclass, as `torch.cuda.amp.autocast` is."""
    (source, first), (other_source, second) = one, other
    return source is other_source and (first in source.mro(second) or second in source.mro(first))


def _signature_problem(places, signature):
    signature = signature.removeprefix(RECEIVER)  # as in the row of `torch.Tensor.backward(loss)`
    leading, _, keywords = (tuple(part.split()) for part in signature.partition(KEYWORD_ONLY))
    forms = [form for source, definition in places for form in signatures(source, definition)]
    if not forms:
        return "has no signature in the source"
    if not any(form.positional[: len(leading)] == leading for form in forms):
        beginnings = {f"({' '.join(form.positional[: len(leading)])})" for form in forms}
        return f"begins with {' or '.join(sorted(beginnings))}"
    absent = set(keywords).difference(*(form.positional + form.keyword_only for form in forms))
    return f"has no parameter {', '.join(sorted(absent))}" if absent else None
