"""What happens before, after and between events, and the states that follow from that."""

import pytest
from followed import call, follow, value, verdict

from trainlint.facts.order.agreement import can_run
from trainlint.facts.order.guards import conditions
from trainlint.facts.order.paths import (
    happens_after,
    happens_before,
    happens_between,
    path_to_next,
    runs_with,
)
from trainlint.facts.order.positions import made_after, made_before
from trainlint.facts.order.repetition import repeats_in
from trainlint.facts.order.states import is_in_state
from trainlint.frameworks.roles import Gradients, Mode
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.values import Call

HEADER = """
import sys, torch
from acme import a, b, c, args, flag, other, loader, tools
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters())
flag, other, args = tools.read(), tools.read(), tools.read()
"""
LOOP = "for step, x in enumerate(loader):| "


def program_of(code):
    """A `|` in `code` starts a new line."""
    return follow(HEADER + code.replace("|", "\n"))


def calls(program, start):
    return [event for event in program.events(Call) if program.text(event).startswith(start)]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("a()|b()", "always"),
        ("b()|a()", "never"),
        ("if flag: a()|b()", "maybe: branch"),
        ("if flag: a()|if flag: b()", "always"),
        ("if flag: a()|if not flag: b()", "never"),
        ("if flag: a()|else: b()", "never"),
        ("if flag: a()|else: a()|b()", "always"),
        ("if flag: a()|if not flag: a()|b()", "always"),
        ("if flag: a()|elif other: a()|b()", "maybe: branch"),
        ("if flag: a()|if flag and other: b()", "always"),
        ("if flag and other: a()|if flag: b()", "maybe: branch"),
        ("if flag or other: a()|if other: b()", "always"),
        ("if args.x: a()|if args.x: b()", "always"),
        ("if args.x: a()|if args.y: b()", "maybe: branch"),
        ("if args.x: a()|args.x = other|if args.x: b()", "maybe: branch"),
        ("if args.x: a()|args.update()|if args.x: b()", "maybe: branch"),
        ("if args.x: a()|c(args)|if args.x: b()", "maybe: branch"),
        ("if args['x']: a()|if args['x']: b()", "always"),
        ("if flag: a()|flag = c()|if flag: b()", "maybe: branch"),
        ("if flag: a()|flag.append(1)|if flag: b()", "maybe: branch"),
        ("if flag: flag.pop(); a()|else: b()", "never"),
        ("if c(): a()|if c(): b()", "maybe: branch"),
        ("if args.mode == 'fit': a()|if args.mode == 'test': b()", "never"),
        ("if args.mode != 'fit': a()|if args.mode == 'test': b()", "always"),
        ("if flag > 3: a()|if flag <= 3: b()", "never"),
        ("done = False|if flag: a(); done = True|if done: b()", "always"),
        ("s = torch.amp.GradScaler() if flag else None|if s is not None: a()|if flag: b()", "always"),
        (LOOP + "if step % 4 == 0: a()| if step % 4 == 0: b()", "always"),
        (LOOP + "if step % 4 == 0: a()| if not step % 4: b()", "always"),
        (LOOP + "if step % 4 == 0: a()| step += 1| if step % 4 == 0: b()", "maybe: branch"),
        (LOOP + "if step % 4: a()| else: b()", "maybe: loop"),
        (LOOP + "if flag: a()| else: b()", "never"),
        (LOOP + "if args.x: a()| else: b()| args.x = c()", "maybe: loop"),
        (LOOP + "b()| a()", "maybe: loop"),
        (LOOP + "b()| if x: a(); break", "never"),
        (LOOP + "if x: a(); continue| b()", "maybe: loop"),
        (LOOP + "if x == 'fit': a()| if x == 'test': b()", "maybe: loop"),
        ("done = False|while not done:| b()| if c(): a(); done = True", "never"),
        ("going = True|while going and c():| b()| if c(): a(); going = False", "never"),
        ("done = False|while not done or c():| b()| if c(): a(); done = True", "maybe: loop"),
        ("done = False|while not done:| b()| if c(): a(); done = True| if c(): done = False", "maybe: loop"),
        ("done = False|while not done:| b()| if c(): a()| else: done = True", "maybe: loop"),
        (LOOP + "if x: a(); break|else: b()", "never"),
        (LOOP + "if x: a()| if c(): break|else: b()", "maybe: branch"),
        (LOOP + "b()| for y in x:|  if y: a(); break| else: continue| break", "never"),
        (LOOP + "b()| for y in x:|  if y: a(); break| else: break", "maybe: loop"),
        ("if args.x: a()|" + LOOP + "if args.x: b()| args.update()", "maybe: branch"),
        ("if flag: a(); sys.exit()|b()", "never"),
        ("try:| if flag: a(); raise KeyError|except KeyError: pass|b()", "maybe: branch"),
        ("def f():| if flag: return| a()|f()|b()", "maybe: branch"),
        ("def f():| if flag: return| a()|f()|if not flag: b()", "always"),
        ("def f():| raise NotImplementedError|a()|f()|b()", "always"),
        ("def g():| yield 1| a()|for x in g(): b()", "maybe: generator"),
        ("def f(): a()|def g(): b()", "maybe: unknown caller"),
    ],
)
def test_a_happens_before_b(code, expected):
    program = program_of(code)
    assert verdict(happens_before(program, calls(program, "a("), call(program, "b("))) == expected


@pytest.mark.parametrize(
    ("code", "after", "together"),
    [
        ("a()|b()", "always", "always"),
        ("b()|a()", "never", "always"),
        (LOOP + "b()| a()", "maybe: loop", "always"),
        (LOOP + "a()| if x: continue| b()", "maybe: branch", "maybe: branch"),
        (LOOP + "if x: a()| else: b()", "maybe: loop", "never"),
        ("a()|if flag: raise KeyError|b()", "always", "always"),
    ],
)
def test_b_follows_a_or_runs_with_it(code, after, together):
    program = program_of(code)
    first, second = call(program, "a("), call(program, "b(")
    assert verdict(happens_after(program, second, first)) == after
    assert verdict(runs_with(program, second, first)) == together


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("a()|CLEAR|b()", "always"),
        ("a()|b()|CLEAR", "never"),
        ("a()|torch.optim.SGD(other).zero_grad()|b()", "never"),
        ("a()|(optimizer if flag else torch.optim.SGD(other)).zero_grad()|b()", "maybe: unknown value"),
        ("a()|if flag: CLEAR|b()", "maybe: branch"),
        ("a()|if flag: CLEAR|if flag: b()", "always"),
        ("a()|if flag: CLEAR|else: b()", "never"),
        ("a()|c(optimizer)|b()", "maybe: unknown code"),
        ("a()|c({'optimizer': optimizer})|b()", "maybe: unknown code"),
        ("helper = c(optimizer)|a()|helper.finish()|b()", "maybe: unknown code"),
        ("a()|c(other)|b()|c(optimizer)", "never"),
        (LOOP + "a()| b()| CLEAR", "never"),
        (LOOP + "a()| if x: b()| CLEAR", "never"),
        (LOOP + "if x: a()| if step % 2: b()| CLEAR", "maybe: loop"),
        (LOOP + "b()| a()| CLEAR", "always"),
        (LOOP + "CLEAR| b()| a()", "always"),
        (LOOP + "b()| CLEAR| a()", "never"),
        (LOOP + "if x: CLEAR| b()| if x: a()", "maybe: branch"),
        (LOOP + "if flag: CLEAR| b()| if flag: a()", "always"),
        ("a()|" + LOOP + "b()| CLEAR", "maybe: loop"),
        ("def g():| yield 1| CLEAR|items = g()|a()|next(items)|b()", "maybe: generator"),
    ],
)
def test_gradients_are_cleared_between_a_and_b(code, expected):
    program = program_of(code.replace("CLEAR", "optimizer.zero_grad()"))
    start, end, optimizer = call(program, "a("), call(program, "b("), value(program, "optimizer")
    assert verdict(happens_between(program, start, end, Gradients.CLEARS, on=optimizer)) == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (LOOP + "b()| a()", "always"),
        (LOOP + "b()| for y in x: a()", "always"),
        ("b()|" + LOOP + "a()", "never"),
        (LOOP + "if flag: a()| else: b()", "never"),
        (LOOP + "if step % 4 == 1: b()| if step % 4 == 3: a()", "maybe: loop"),
    ],
)
def test_b_happens_between_the_runs_of_a_in_two_iterations(code, expected):
    program = program_of(code)
    repeated, between = call(program, "a("), call(program, "b(")
    answer = happens_between(program, repeated, repeated, between, around=repeated.loops[0])
    assert verdict(answer) == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("a()", "never"),
        ("EVAL|a()", "always"),
        ("EVAL|TRAIN|a()", "never"),
        ("if flag: EVAL|a()", "maybe: branch"),
        ("if flag: EVAL|if flag: a()", "always"),
        ("if flag: EVAL|if flag: TRAIN|a()", "never"),
        ("if flag: EVAL|else: EVAL|a()", "always"),
        ("EVAL|c(model)|a()", "maybe: unknown code"),
        ("c(model)|EVAL|a()", "always"),
        (LOOP + "a()| EVAL", "maybe: loop"),
        (LOOP + "TRAIN| a()| EVAL", "never"),
        (LOOP + "a()| if x: EVAL; TRAIN", "never"),
        (LOOP + "a()| EVAL| if x: break| TRAIN", "never"),
        (LOOP + "a()| EVAL| if x: continue| TRAIN", "maybe: loop"),
        (LOOP + "model = torch.nn.Linear(1, 1)| a()| EVAL", "never"),
        ("def f(net):| model = net| a()", "maybe: unknown caller"),
    ],
)
def test_the_model_is_in_evaluation_mode_at_a(code, expected):
    program = program_of(code.replace("EVAL", "model.eval()").replace("TRAIN", "model.train()"))
    at, model = call(program, "a("), value(program, "model")
    assert verdict(is_in_state(program, at, Mode.EVALUATION, Mode.SETS, model, initially=False)) == expected


def test_the_way_to_the_next_run_goes_round_the_loop():
    program = program_of(LOOP + "c(1)| b()| c(2)| a()| c(3)|c(4)")
    way = path_to_next(program, call(program, "a("), calls(program, "b("))
    assert way.loop is program.events(Loop)[0]
    assert [program.text(event) for event in way.events(program) if isinstance(event, Call)] == [
        "c(3)",
        "c(1)",
    ]


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("x == 'test'", True),
        ("x in ('val', 'test')", True),
        ("x in ['val', 'test']", True),
        ("step == 9", False),
    ],
)
def test_a_loop_goes_on_after_an_iteration_that_is_picked_by_name(test, expected):
    program = program_of(LOOP + f"if {test}: a()| else: b()")
    assert (path_to_next(program, call(program, "a("), calls(program, "b(")) is not None) is expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if x > 1:|  if flag: break|  continue", [("x > 1", False)]),
        ("if x > 1:|  if flag: break", []),
    ],
)
def test_the_conditions_of_what_follows_nested_jumps(body, expected):
    program = program_of(LOOP + body + "| a()")
    found = conditions(program, call(program, "a("))
    assert [(program.text(test), holds) for test, holds in found] == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("if not flag:| if flag: a()", False),
        ("if not flag:| if other: a()", True),
        ("if not flag:| flag = c()| if flag: a()", True),
    ],
)
def test_a_can_run(code, expected):
    program = program_of(code)
    assert can_run(program, call(program, "a(")) is expected


def test_values_are_made_before_inside_or_after_a_loop():
    program = program_of("u = a()|" + LOOP + "v = b()|w = c()")
    loop, values = program.events(Loop)[0], [value(program, name) for name in "uvw"]
    assert [made_before(made, loop) for made in values] == [True, False, False]
    assert [made_after(made, loop) for made in values] == [False, False, True]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a()", True),
        ("if step % 9 == 0: a()", True),
        ("if step == 0: a()", False),
        ("if x: a(); break", False),
    ],
)
def test_a_loop_repeats_a(body, expected):
    program = program_of(LOOP + body)
    assert repeats_in(program, call(program, "a("), program.events(Loop)[0]) is expected
