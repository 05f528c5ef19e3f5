"""What a class's source shows of it: the row of its nearest known base, less what it overrides."""

import re
import sys
from dataclasses import replace

from trainlint.frameworks.catalogue import Catalogue
from trainlint.frameworks.drafting.spellings import canonical_name
from trainlint.frameworks.library_source.definitions import Definition, LibrarySource
from trainlint.frameworks.library_source.signatures import Signature, handed_to_base, signatures
from trainlint.frameworks.roles import (
    Data,
    Gradients,
    Is,
    Layer,
    Loss,
    Mode,
    Output,
    Parameter,
    Recurrent,
    Returns,
    Role,
    Training,
)
from trainlint.frameworks.rows import NO_ROW, Row

# These describe what the base computes, so they do not hold for a class that computes something else.
_OF_RESULT = frozenset(
    {*Loss, *Output, *Recurrent, *Returns, Gradients.AVERAGES, Layer.CHAINS, Layer.TAKES_TENSORS}
)
_COMPUTING_METHODS = ("__call__", "call", "construct", "forward")
# And these describe what the base makes of its arguments.
_OF_ARGUMENTS = frozenset({Layer.CHAINS, Layer.FROM_OUTPUTS, Returns.AS_LAST_PART})
# A model has these if one of its layers has.
_OF_PARTS = frozenset({Layer.RANDOM_WEIGHTS, Mode.MATTERS, Training.MAKES_WEIGHTS})
# A constructor that names one of these may hold weights that need no training.
_LOADING_OR_FREEZING = frozenset(
    {"load_state_dict", "load_weights", "requires_grad", "requires_grad_", "trainable"}
)
# The steps of training, as code makes them: by a method, or by setting a gradient.
_CLEARING = re.compile(r"\.(?:zero_grad|_?grad|_?grad\b.*\.(?:zero|fill)_)$")
_STEP = re.compile(r"(?:\.backward|\.set_epoch|\.zero_grad|opt\w*\.step)$")
_DEEPEST = 12  # layers within layers


class Inheritance:
    """Rows for the classes in `source` that descend from one in `catalogue`."""

    def __init__(self, source: LibrarySource, catalogue: Catalogue) -> None:
        self._source, self._catalogue = source, catalogue
        self._from_parts: dict[Definition, frozenset[Role]] = {}

    def row(self, definition: Definition) -> Row:
        """The row of `definition`, or `NO_ROW` if only a person can tell what it does."""
        ancestors = self._source.mro(definition)
        base = next((ancestor for ancestor in ancestors if _can_be_inherited(self._known(ancestor))), None)
        if base is None or base == definition:
            return self._known(definition)
        row, below = self._known(base), ancestors[: ancestors.index(base)]
        overridden = {name for ancestor in below for name in self._source.own_names(ancestor)}
        if self._adds_steps(definition, row, overridden):
            return NO_ROW
        roles = row.roles
        if not overridden.isdisjoint(_COMPUTING_METHODS):
            roles -= _OF_RESULT
        if row.returns and Is.MODEL in row.returns.traits:
            roles |= self._roles_of_parts(definition, 0)
        if Training.MAKES_OPTIMIZER in roles and any(
            "state" in self._source.attributes_in(own) for own in below
        ):
            roles |= {Training.KEEPS_STATE} if Training.STATE_IF_MOMENTUM not in roles else set()
        forms = signatures(self._source, definition)
        if not forms or (forms[0].more_positional and not forms[0].positional):  # it hands them to the base
            return replace(row, roles=roles)
        passed = self._passed_to_base(below, row)
        of_rows = row.parameters.get(Parameter.ROWS, ())
        if Data.MAKES_LOADER in roles and any(name not in (own, *of_rows) for name, own in passed.items()):
            return NO_ROW  # it picks a sampler or a batch size, where a row would imply the default
        return _with_signature(replace(row, roles=roles - _OF_ARGUMENTS), forms[0], passed)

    def clears_in_step(self, definition: Definition) -> bool:
        """Whether `definition` is an optimizer whose own `step` also clears the gradients."""
        if Training.MAKES_OPTIMIZER not in self.row(definition).roles:
            return False
        methods = self._source.methods(definition)
        return "step" in methods and any(map(_CLEARING.search, self._effects(methods["step"], methods)))

    def _adds_steps(self, definition: Definition, row: Row, overridden: set[str]) -> bool:
        """Whether a method does more than the base's row says, as a `forward` does that also trains."""
        methods, kind = self._source.methods(definition), row.returns
        return Training.MAKES_OPTIMIZER not in row.roles and any(
            _STEP.search(effect)
            for name in overridden & methods.keys()
            if name in (*_COMPUTING_METHODS, "__iter__") or (kind and kind.method(name) is not NO_ROW)
            for effect in self._effects(methods[name], methods)
        )

    def _effects(self, method: Definition, methods: dict[str, Definition]) -> set[str]:
        """Those of `method`, and of the functions and the `methods` that it calls."""
        reached, effects = [method], set[str]()
        for function in reached:
            own = self._source.effects_in(function)
            effects |= own
            called = [
                methods.get(effect.removeprefix("self.")) for effect in own if effect.startswith("self.")
            ]
            called += (found for found, _ in self._source.made_in(function) if found.kind == "function")
            reached += (other for other in dict.fromkeys(called) if other and other not in reached)
        return effects

    def _passed_to_base(self, below: list[Definition], base: Row) -> dict[str, str | None]:
        """For each parameter of `base` that the constructors `below` it pass, the outermost's own name."""
        passed: dict[str, str | None] = {}
        signature = base.signature
        for ancestor in reversed(below):
            constructor = self._source.member(ancestor, "__init__")
            if constructor and "__init__" in self._source.own_names(ancestor):
                step = handed_to_base(constructor, signature)
                passed = step | {name: own and step.get(own, own) for name, own in passed.items()}
                signature = next((form.positional for form in signatures(self._source, ancestor)), signature)
        return passed

    def _known(self, definition: Definition) -> Row:
        if definition.name.partition(".")[0] in sys.stdlib_module_names:  # `Enum` says nothing of training
            return NO_ROW
        return self._catalogue.function(canonical_name(self._catalogue, definition.name))

    def _roles_of_parts(self, maker: Definition, depth: int) -> frozenset[Role]:
        """Those of `_OF_PARTS` that the layers have which the class or function `maker` makes."""
        if maker not in self._from_parts and depth < _DEEPEST:
            self._from_parts[maker] = frozenset()  # a block may hold blocks
            ancestors = self._source.mro(maker)
            roles = {role for ancestor in ancestors for role in self._known(ancestor).roles & _OF_PARTS}
            for ancestor in ancestors:
                for part, is_certain in self._source.made_in(ancestor):
                    of_part = self._roles_of_parts(part, depth + 1)
                    roles |= of_part if is_certain else of_part - {Layer.RANDOM_WEIGHTS}
            named = {name for ancestor in ancestors for name in self._source.attributes_in(ancestor)}
            if "training" in named:
                roles.add(Mode.MATTERS)
            if not named.isdisjoint(_LOADING_OR_FREEZING):
                roles.discard(Layer.RANDOM_WEIGHTS)
            self._from_parts[maker] = frozenset(roles)
        return self._from_parts.get(maker, frozenset())


def _can_be_inherited(row: Row) -> bool:
    """A row that only says how a call treats its arguments says nothing of a subclass's own code."""
    return row is not NO_ROW and row.keeps != "anything" and bool(row.returns or row.roles) and not row.wraps


def _with_signature(row: Row, form: Signature, passed: dict[str, str | None]) -> Row:
    """`row` for a constructor of the subclass's own. Roles go with what is `passed` to the base."""
    declared = {*form.positional, *form.keyword_only}

    def renamed(names: tuple[str, ...]) -> tuple[str, ...]:
        own = (given if (given := passed.get(name)) and given in declared else name for name in names)
        return tuple(name for name in own if name in declared)

    parameters = {role: kept for role, names in row.parameters.items() if (kept := renamed(names))}
    kept = row.keeps if isinstance(row.keeps, tuple) else ()
    keeps = renamed(kept) if kept and len(renamed(kept)) == len(kept) else None
    return replace(row, signature=form.positional, parameters=parameters, keeps=keeps or "arguments")
