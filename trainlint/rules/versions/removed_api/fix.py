"""Turn `fit_generator` into `fit`, and likewise for `evaluate` and `predict`, keeping the call's layout."""

from dataclasses import dataclass

import libcst as cst

from trainlint.api import Place, Program
from trainlint.api.code import events_of_same_code
from trainlint.api.cst import contains, keyword_argument, without_argument
from trainlint.api.fixes import Codemod, Draft, expect, require
from trainlint.api.objects import member_of, objects
from trainlint.api.trace import Call, Instance

_SUCCESSORS = {"fit_generator": "fit", "evaluate_generator": "evaluate", "predict_generator": "predict"}
# By successor: the old method's first parameters, in order, and the further keywords that Keras 3 takes.
_POSITIONAL = {
    "fit": "generator steps_per_epoch epochs verbose callbacks validation_data validation_steps",
    "evaluate": "generator steps",
    "predict": "generator steps",
}
_KEPT_OPTIONS = {
    "fit": ("class_weight", "initial_epoch", "shuffle", "validation_freq"),
    "evaluate": ("callbacks", "verbose"),
    "predict": ("callbacks", "verbose"),
}
_LOADER_OPTIONS = ("max_queue_size", "workers", "use_multiprocessing")  # Keras 3 takes them on `PyDataset`


def call_successor(program: Program, call: Call) -> Codemod | None:
    if call.method not in _SUCCESSORS or call.receiver is None:
        return None
    method = _SUCCESSORS[call.method]
    if not call.keywords.keys() <= {*_POSITIONAL[method].split(), *_KEPT_OPTIONS[method], *_LOADER_OPTIONS}:
        return None
    # A subclass's own `fit` may take other arguments, or be the very method that makes this call.
    if any(isinstance(model, Instance) and member_of(model.of, method) for model in objects(call.receiver)):
        return None
    if any(run.function for run in events_of_same_code(program, call)):
        return None  # on another branch, this calls the project's own method of that name
    dropped = [name for name in _LOADER_OPTIONS if name in call.keywords]
    message = f"Call `{method}`" + (f" without `{'`, `'.join(dropped)}`" if dropped else "")
    return CallSuccessor(place=call.place, method=method, safe=not dropped, message=message)


@dataclass(frozen=True, kw_only=True)
class CallSuccessor(Codemod):
    """Turn the method call at `place` into a call of `method`. Only the first argument keeps its position."""

    place: Place
    method: str

    def apply(self, draft: Draft) -> None:
        file = draft.file(self.place)
        file.update(file.outline.call(self.place.span), self._successor)

    def _successor(self, call: cst.Call) -> cst.Call:
        method = expect(call.func, cst.Attribute, "the method is called under another name")
        successor = call.with_changes(
            func=method.with_changes(attr=cst.Name(self.method)),
            args=[self._renamed(argument, index) for index, argument in enumerate(call.args)],
        )
        for index, argument in reversed(list(enumerate(call.args))):
            if argument.keyword and argument.keyword.value in _LOADER_OPTIONS:
                require(not contains(argument, cst.NamedExpr), "the argument binds a name")
                successor = without_argument(successor, index)
        return successor

    def _renamed(self, argument: cst.Arg, index: int) -> cst.Arg:
        if argument.keyword:
            is_data = argument.keyword.value == "generator"
            return argument.with_changes(keyword=cst.Name("x")) if is_data else argument
        positional = _POSITIONAL[self.method].split()
        require(not argument.star and index < len(positional), "the argument cannot be named")
        if not index:
            return argument
        named = keyword_argument(positional[index], argument.value)
        return named.with_changes(comma=argument.comma, whitespace_after_arg=argument.whitespace_after_arg)
