"""The edits that code needs in order to be built once, wherever it then goes."""

import ast
from dataclasses import dataclass, field

from trainlint.autofix.errors import Unfixable, require
from trainlint.autofix.toolkit.brackets import fitted
from trainlint.autofix.toolkit.editor import Editor
from trainlint.autofix.toolkit.templates import fill
from trainlint.autofix.toolkit.tree import Tree
from trainlint.autofix.toolkit.variables import Comprehension, bindings, free_reads, start
from trainlint.rules.rebuilding.shared.codemods.build_once import BuildOnce, Feed, Run, Setting
from trainlint.rules.rebuilding.shared.codemods.slicing import Piece, Slice

_MAX_TO_KEEP_POSITION = 3  # among the parameters of a `Saver`
_SPELT_IN_PLACE = ast.Name | ast.Constant | ast.BinOp | ast.UnaryOp | ast.operator | ast.unaryop | ast.Load
_REPEATING = ast.For | ast.If | ast.IfExp | ast.Lambda | Comprehension


@dataclass
class Adapted:
    """The placeholders that each piece needs: their names, and the statements that make them."""

    names: list[str] = field(default_factory=list)
    code: dict[Piece, str] = field(default_factory=dict)
    entries: dict[Run, list[str]] = field(default_factory=dict)  # for each run's `feed_dict`


def graph_name(editor: Editor, module: str | None, name: str, at: ast.AST) -> str:
    """The file's spelling of a name in the graph API."""
    return editor.spell(f"{module}.{name}", at=at)


def adapt(editor: Editor, codemod: BuildOnce, sliced: Slice) -> Adapted:
    """Take out of the pieces what changes between passes, and have placeholders stand for it."""
    tree, adapted = editor.tree, Adapted()
    for span in codemod.unused:
        editor.replace(tree.expression(span), "None")
    for span in codemod.savers:  # one that lasts would delete old checkpoints, which new ones never did
        sliced.piece_at(call := tree.call(span))
        editor.set_keyword(call, "max_to_keep", "None", position=_MAX_TO_KEEP_POSITION)
    for feed in codemod.feeds:
        node = tree.expression(feed.span)
        piece = sliced.piece_at(node)
        _require_one_value(tree, node, piece)
        name = editor.fresh_name(f"{feed.name.strip('_')}_input")
        making = graph_name(editor, codemod.tensorflow, "placeholder", node)
        code = f"{name} = {making}({_dtype(editor, codemod, feed, sliced, piece)})\n"
        adapted.names.append(name)
        adapted.code[piece] = adapted.code.get(piece, "") + code
        value = _value_at_runs(editor, feed, node, piece)
        editor.replace_by_name(node, name)
        for run in feed.runs:
            adapted.entries.setdefault(run, []).append(f"{name}: {value}")
    return adapted


def feed_runs(editor: Editor, adapted: Adapted) -> None:
    """A run may hold a piece, so this comes after the pieces have been taken out."""
    for run, entries in adapted.entries.items():
        _feed(editor, run, ", ".join(entries))


def _require_one_value(tree: Tree, node: ast.expr, piece: Piece) -> None:
    repeats = any(isinstance(each, _REPEATING) for each in (*tree.between(node, piece), piece))
    require(not repeats or _is_plain(node, piece), "it may be evaluated often, or not at all")


def _is_plain(node: ast.expr, piece: Piece) -> bool:
    """Whether it is just a name from outside the piece."""
    return node in set(free_reads(piece)) and getattr(node, "id", None) not in dict(bindings(piece))


def _dtype(editor: Editor, codemod: BuildOnce, feed: Feed, sliced: Slice, piece: Piece) -> str:
    if isinstance(feed.dtype, str):
        return graph_name(editor, codemod.tensorflow, feed.dtype, piece)
    tensor = editor.tree.expression(feed.dtype)
    require(all(_is_plain(each, piece) for each in free_reads(tensor)), "the tensor does not exist yet")
    return f"{editor.tree.code(tensor)}.dtype.base_dtype"


def _value_at_runs(editor: Editor, feed: Feed, node: ast.expr, piece: Piece) -> str:
    """Code that gives, at each run, the value that the expression had where it stood."""
    tree = editor.tree
    statement = tree.statement(piece)
    block = tree.block(statement)
    rest = block[block.index(statement) :]
    reached = [
        next((at for at, each in enumerate(rest) if each in tree.parents(tree.call(run.span))), None)
        for run in feed.runs
    ]
    require(None not in reached, "it is also run where the value is not at hand")
    last = max(filter(None, reached), default=0)
    code = fitted("{_: ", tree.code(node), "}")
    if last == 0 and len(feed.runs) == 1:
        return code
    rebound = {name for each in rest[: last + 1] for name, _ in bindings(each)}
    if all(
        isinstance(each, _SPELT_IN_PLACE) and getattr(each, "id", None) not in rebound
        for each in ast.walk(node)
    ):
        return code
    name = editor.fresh_name(f"{feed.name.strip('_')}_value")
    editor.insert(fill(editor, f"{name} = {{0}}", [tree.code(node)], at=statement), statement)
    return name


def _feed(editor: Editor, run: Run, entries: str) -> None:
    call = editor.tree.call(run.span)
    given = [
        *call.args[run.feed_position : run.feed_position + 1],
        *(k.value for k in call.keywords if k.arg == "feed_dict"),
    ]
    match given:
        case [ast.Dict(keys=[_, *_]) as display]:
            editor.extend_dict(display, entries)
        case [] | [ast.Dict() | ast.Constant(value=None)]:
            editor.set_keyword(call, "feed_dict", f"{{{entries}}}", position=run.feed_position)
        case [other]:
            editor.replace(other, "{**" + fitted("{**", editor.tree.text(other), "}") + f", {entries}}}")


def initialising(
    editor: Editor, codemod: BuildOnce, run: Run, code: str, anchor: ast.stmt, region: ast.stmt | None
) -> str:
    """`code`, and then a run of the initializers of the variables that it adds, and of no others."""
    tree = editor.tree
    variables, initializer = (
        graph_name(editor, codemod.tensorflow, name, anchor)
        for name in ("global_variables", "variables_initializer")
    )
    old, each = editor.fresh_name("old_variables"), editor.fresh_name("variable")
    op = f"{initializer}([{each} for {each} in {variables}() if {each} not in {old}])"
    running = f"{op}.run()"
    if run.session:
        session = tree.expression(run.session)
        scope = region or tree.function(anchor) or tree.module
        later = {name for name, node in bindings(scope) if start(node) > start(anchor)}
        is_ready = all(
            isinstance(node, ast.Name | ast.Attribute | ast.Load) and getattr(node, "id", None) not in later
            for node in ast.walk(session)
        )
        require(
            is_ready and f".{getattr(session, 'attr', '')}" not in codemod.rebound,
            "the session is not open yet",
        )
        running = f"{tree.code(session)}.run({op})"
    return f"{old} = {editor.spell('builtins.set', at=anchor)}({variables}())\n{code}{running}\n"


def rate_statement(editor: Editor, rate: Setting, optimizer: str, at: ast.stmt) -> str:
    """Code that gives the reused optimizer the learning rate of this pass."""
    group = editor.fresh_name("group")
    return fill(
        editor, rate.template, [optimizer, editor.tree.code(editor.tree.expression(rate.span)), group], at=at
    )


def leave_out_rate(editor: Editor, rate: Setting) -> None:
    """Make the optimizer without the rate that each pass sets."""
    written = editor.tree.expression(rate.span)
    parent = editor.tree.parents(written)[0]
    if not (rate.has_default and isinstance(parent, ast.keyword) and editor.remove_keyword(parent)):
        raise Unfixable("the optimizer needs a learning rate before the loop has one")


def assigned_name(piece: Piece) -> str:
    match piece:
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    raise Unfixable("it has no single name")
