"""Faults of TL1: what was built once is built at each use."""

import ast
from collections.abc import Iterator

from benchmarks.planted.code import Code, Site, is_call, receiver, site

_SESSION_RUN = r"\w*(sess|session)\.run"


def rebuild_optimizer(code: Code) -> Iterator[Site]:
    for statement in code.call_statements("zero_grad"):
        if definition := code.definition(receiver(statement.value)):
            yield site(statement, code.insert_before(statement, ast.unparse(definition)))


def rebuild_fetch(code: Code) -> Iterator[Site]:
    """The last fetch of a run gives way to the expression that made it."""
    for call in code.calls(_SESSION_RUN):
        for fetch in _fetches(call)[-1:]:
            if definition := code.definition(fetch):
                yield site(fetch, code.replace(fetch, ast.unparse(definition.value)))


def minimize_in_run(code: Code) -> Iterator[Site]:
    """Where a run fetches a train op and a loss, minimize that loss on the spot."""
    for call in code.calls(_SESSION_RUN):
        losses = [each for each in _fetches(call) if "loss" in code.text(each)]
        updates = [each for each in _fetches(call) if "opt" in code.text(each)]
        if losses and updates:
            step = f"tf.compat.v1.train.GradientDescentOptimizer(0.01).minimize({code.text(losses[0])})"
            yield site(call, code.replace(updates[0], step))


def average_fetch(code: Code) -> Iterator[Site]:
    for call in code.calls(_SESSION_RUN):
        if losses := [each for each in _fetches(call) if "loss" in code.text(each)]:
            yield site(call, code.replace(losses[0], f"tf.reduce_mean({code.text(losses[0])})"))


def new_saver(code: Code) -> Iterator[Site]:
    for call in code.calls(r"\w*saver\.save"):
        yield site(call, code.replace(receiver(call), "tf.compat.v1.train.Saver()"))


def rejit(code: Code) -> Iterator[Site]:
    """Compile a function at its call, through a fresh lambda, instead of once."""
    for call in code.nodes(ast.Call):
        if isinstance(call.func, ast.Name) and code.in_loop(call):
            for function in code.nodes(ast.FunctionDef):
                decorators = [*map(ast.unparse, function.decorator_list)]
                if function.name == call.func.id and decorators == ["jax.jit"]:
                    wrapper = f"jax.jit(lambda *inputs: {function.name}(*inputs))"
                    yield site(call, code.replace(call.func, wrapper))


def rebuild_layer(code: Code) -> Iterator[Site]:
    for method in code.nodes(ast.FunctionDef):
        if method.name in ("forward", "call", "construct"):
            for call in code.calls(r"self\.\w+", method):
                definition = code.definition(call.func)
                if definition and is_call(definition.value, r"(Lazy)?(Linear|Conv\w+)|Dense|Embedding"):
                    yield site(call, code.replace(call.func, ast.unparse(definition.value)))


def _fetches(call: ast.Call) -> list[ast.expr]:
    first = call.args[:1]
    listed = first[0].elts if first and isinstance(first[0], ast.List | ast.Tuple) else first
    return [each for each in listed if isinstance(each, ast.Name | ast.Attribute)]
