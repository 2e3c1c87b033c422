"""Rewrites a template's syntax tree, so that what Jinja's sandbox does not see is paid for too."""

from collections.abc import Callable, Mapping, Sized
from typing import Any

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from ...._limits import MOST_TEMPLATE_VARIABLES
from .budget import ITEM_SIZE, current_budget, join

_NODES_IN_A_STEP = 16
_DEEPEST_NODE = 150
_LONGEST_SHORT_TEXT = 256
_UNSUPPORTED = (
    *(nodes.Block, nodes.EvalContextModifier, nodes.Extends),
    *(nodes.FromImport, nodes.Import, nodes.Include),
)


def text_of(_: object, value: Any) -> str:
    if isinstance(value, str):
        return value
    budget = current_budget()
    budget.weigh(value)
    return budget.hold(str(value))


def concatenated(_: object, values: list[Any]) -> str:
    return join(text_of(_, value) for value in values)


def stepped(_: object, value: Any, steps: int) -> Any:
    current_budget().step(steps)
    return value


def weighed(_: object, value: Any) -> Any:
    current_budget().weigh(value)
    return value


def searched(_: object, container: Any, for_a_literal: bool) -> Any:
    if isinstance(container, Mapping):
        return container
    if for_a_literal and isinstance(container, list | tuple | range):
        return stepped(_, container, len(container) // _NODES_IN_A_STEP)
    return weighed(_, container)


def iterated(_: object, items: Any) -> Any:
    """Each character of a text becomes an object of its own."""
    if not isinstance(items, str):
        return items
    budget = current_budget()
    budget.pay(len(items) * ITEM_SIZE)
    return budget.hold_all(list(items))


def sliced(_: object, value: Sized) -> Sized:
    budget = current_budget()
    budget.pay(len(value) * (1 if isinstance(value, str) else ITEM_SIZE))
    return budget.hold(value)


def built(_: object, value: Any) -> Any:
    return current_budget().hold_all(value)


Hook = Callable[..., Any]
HOOKS: dict[str, Hook] = {
    f"${hook.__name__}": hook
    for hook in (text_of, concatenated, stepped, weighed, searched, iterated, sliced, built)
}
"""Filters whose names no template can write. Each takes Jinja's context, so none is folded."""


class Metering(NodeTransformer):
    def __init__(self) -> None:
        self._depth = 0
        self._variables: set[str] = set()
        self._work = 0
        """Of the nodes so far, with one for a node and a whole step for each piece of output."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        if isinstance(node, _UNSUPPORTED):
            raise ValueError(f"the tag on line {node.lineno} is not for chat templates")
        if self._depth > _DEEPEST_NODE:
            raise ValueError(f"line {node.lineno} is nested over {_DEEPEST_NODE} deep")
        if isinstance(node, nodes.Name):
            self._variables.add(node.name)
        if len(self._variables) > MOST_TEMPLATE_VARIABLES:  # Jinja copies them all for each `if`.
            raise ValueError(f"it has over {MOST_TEMPLATE_VARIABLES} variables")
        current_budget().check_time()
        before = self._work
        self._work += _NODES_IN_A_STEP * len(node.nodes) if isinstance(node, nodes.Output) else 1
        self._depth += 1
        super().generic_visit(node)
        self._depth -= 1
        return _metered(node, steps=1 + (self._work - before) // _NODES_IN_A_STEP)


def _metered(node: nodes.Node, steps: int) -> nodes.Node:
    match node:
        case nodes.Output():
            node.nodes = [
                each if isinstance(each, nodes.TemplateData) else _through(text_of, each)
                for each in node.nodes
            ]
        case nodes.For() | nodes.Macro() | nodes.CallBlock():
            node.body.insert(0, nodes.ExprStmt(_through(stepped, nodes.Const(None), steps)))
            if isinstance(node, nodes.For):
                node.iter = _through(iterated, node.iter)
                node.test = node.test and _through(stepped, node.test, steps)
        case nodes.Call() | nodes.Filter() | nodes.Test() if node.dyn_args:
            node.dyn_args = _through(iterated, node.dyn_args)
        case nodes.Compare():
            _meter_comparison(node)
        case nodes.Pair() if not _is_short(node.key):
            node.key = _through(weighed, node.key)
        case nodes.Concat():
            return _through(concatenated, nodes.List(node.nodes))
        case nodes.Getitem(arg=nodes.Slice()):
            return _through(sliced, node)
        case nodes.List() | nodes.Dict() | nodes.Tuple(ctx="load"):
            return _through(built, node)
    return node


def _meter_comparison(node: nodes.Compare) -> None:
    """Comparing with a short literal takes no time, whatever the other side is."""
    first, *others = node.ops
    has_literal = not others and _is_short(node.expr)
    if not others and _is_short(first.expr):
        if isinstance(first.expr, nodes.Filter):  # A list that is only searched is not kept.
            first.expr = first.expr.node or first.expr
        return
    if not has_literal:
        node.expr = _through(weighed, node.expr)
    for operand in node.ops:
        if operand.op in ("in", "notin") and not others:
            operand.expr = _through(searched, operand.expr, has_literal)
        elif not has_literal:
            operand.expr = _through(weighed, operand.expr)


def _is_short(node: nodes.Node | None) -> bool:
    match node:
        case nodes.Const():
            return len(str(node.value)) <= _LONGEST_SHORT_TEXT
        case nodes.Filter(name="$built", node=nodes.List() | nodes.Tuple() as literal):
            return all(map(_is_short, literal.items))
    return False


def _through(hook: Hook, node: nodes.Node, *arguments: object) -> nodes.Filter:
    constants = list(map(nodes.Const, arguments))
    return nodes.Filter(node, f"${hook.__name__}", constants, [], None, None, lineno=node.lineno)
