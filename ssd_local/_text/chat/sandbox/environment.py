"""Jinja's sandbox, in which every call and operator is paid for from the current budget."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial, wraps
from itertools import islice
from numbers import Number
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.compiler import CodeGenerator
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import Namespace

from ...._limits import MOST_TEMPLATE_CHARACTERS, MOST_TEMPLATE_PARTS
from . import costs
from .budget import ITEM_SIZE, Budget, TemplateLimitError, current_budget, join
from .costs import Cost
from .metering import HOOKS, Metering, iterated

Function = Callable[..., Any]

_JINJAS_OWN_ARGUMENTS = ("_loop_vars", "_block_vars")
_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_ATTRIBUTES = frozenset(("first", "last", "index", "index0"))


class _InterruptibleGenerator(CodeGenerator):
    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> Any:
        current_budget().check_time()
        return super().visit(node, *args, **kwargs)


class BoundedEnvironment(SandboxedEnvironment):
    """A filter or method whose cost is not known is not offered."""

    code_generator_class = _InterruptibleGenerator
    intercepted_binops = frozenset(SandboxedEnvironment.default_binop_table)
    concat = staticmethod(join)

    def __init__(self, filters: Mapping[str, Function], **options: Any) -> None:
        super().__init__(optimized=False, **options)  # The optimizer would run expressions.
        given = self.filters | dict(filters)
        self.filters = {name: given[name] for name in costs.INSTANT_FILTERS}
        for table, call in (
            (costs.SHALLOW_FILTERS, partial(_call_on_items, weighs_items=False)),
            (costs.LIST_FILTERS, partial(_call_on_items, weighs_items=True)),
            (costs.OTHER_FILTERS, _call),
        ):
            self.filters |= {name: _paid(given[name], table[name], call) for name in table}
        self.filters |= {name: jinja2.pass_context(hook) for name, hook in HOOKS.items()}
        tests: dict[str, Any] = self.tests
        self.tests |= {name: _paid(tests[name], cost, _call) for name, cost in costs.TESTS.items()}
        self.globals = {name: self.globals[name] for name in ("joiner", "namespace", "range")}
        self.globals["dict"] = _dict

    def load(self, source: str, variables: dict[str, Any]) -> jinja2.Template:
        """Parts of compiling cannot be interrupted, so the size of the source is limited."""
        if len(source) > MOST_TEMPLATE_CHARACTERS:
            raise TemplateLimitError(f"it has over {MOST_TEMPLATE_CHARACTERS} characters")
        parts = (kind for _, kind, _ in self.lex(source) if kind != "whitespace")
        if len(source) > MOST_TEMPLATE_PARTS and any(islice(parts, MOST_TEMPLATE_PARTS, None)):
            raise TemplateLimitError(f"it has over {MOST_TEMPLATE_PARTS} names, values and symbols")
        tree = Metering().visit(self.parse(source))
        return self.from_string(tree.set_environment(self), variables)

    def getattr(self, obj: Any, attribute: str) -> Any:
        # These are most of what templates do. Skipping Jinja's checks of them offsets our own.
        if type(obj) is dict and attribute in obj and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute]
        if type(obj) is LoopContext and attribute in _LOOP_ATTRIBUTES:
            return getattr(obj, attribute)
        if type(obj) is Namespace and attribute in obj._Namespace__attrs:
            return obj._Namespace__attrs[attribute]
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        current_budget().weigh(argument)  # A key is hashed, and may be quoted in an error.
        return super().getitem(obj, argument)

    def call_filter(self, name: str, *args: Any, **kwargs: Any) -> Any:
        current_budget().weigh(name)
        if name in HOOKS:
            raise ValueError(f"there is no filter named {name}")
        return super().call_filter(name, *args, **kwargs)

    def call_test(self, name: str, *args: Any, **kwargs: Any) -> Any:
        current_budget().weigh(name)
        return super().call_test(name, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        budget = current_budget()
        if operator == "+" and type(left) is type(right) is str:
            budget.pay(len(left) + len(right))
            return budget.hold(left + right)
        if operator in "+-" and type(left) is type(right) is int:
            return self.binop_table[operator](left, right)
        budget.pay(_operator_cost(budget, operator, left, right))
        return budget.hold(_checked(self.binop_table[operator](left, right)))

    def call(__self, __context: Context, __obj: Any, *args: Any, **kwargs: Any) -> Any:
        budget, function = current_budget(), __obj
        call = partial(super().call, __context, function)
        for name in _JINJAS_OWN_ARGUMENTS:  # They are for functions that take the context.
            kwargs.pop(name, None)
        budget.step(1 + len(args) + len(kwargs))
        if isinstance(function, Macro):
            return call(*args, **kwargs)
        if isinstance(function, LoopContext):
            return call(iterated(None, *args))
        # The sandbox has its own function in place of a string's `format`.
        method = (
            function if hasattr(function, "__self__") else getattr(function, "__wrapped__", None)
        )
        owner = getattr(method, "__self__", None)
        if function is Namespace or function is _dict:
            budget.pay(costs.pairs(0, *args) + ITEM_SIZE * len(kwargs))
        elif isinstance(owner, str) and function.__name__ in costs.STRING_METHODS:
            cost = costs.STRING_METHODS[function.__name__]
            return _call(lambda *_, **__: call(*args, **kwargs), cost, (owner, *args), kwargs)
        elif isinstance(owner, Collection | Number):
            return _call_on_container(budget, owner, function.__name__, call, args, kwargs)
        else:
            budget.weigh([args, kwargs])
        result = call(*args, **kwargs)
        budget.hold(result._Namespace__attrs if isinstance(result, Namespace) else result)
        return result


def _dict(*args: Any, **kwargs: Any) -> dict[Any, Any]:
    """The class itself would also offer its methods, with no owner to be weighed."""
    return dict(*args, **kwargs)


def _paid(function: Function, cost: Cost, call: Function) -> Function:
    """Jinja passes some filters an argument of its own first, which `wraps` keeps it doing."""
    own = int(hasattr(function, "jinja_pass_arg"))

    @wraps(function)
    def paid(*args: Any, **kwargs: Any) -> Any:
        return call(partial(function, args[0]) if own else function, cost, args[own:], kwargs)

    return paid


def _call(function: Function, cost: Cost, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    budget = current_budget()
    size = sum(map(budget.weigh, (*args, *kwargs.values())))
    if cost is not costs.nothing:
        budget.pay(size + max(0, cost(size, *args, **kwargs)))
    return budget.hold_all(_checked(function(*args, **kwargs)))


def _call_on_items(
    function: Function, cost: Cost, args: Sequence[Any], kwargs: dict[str, Any], weighs_items: bool
) -> Any:
    """As in llama.cpp, the result is a list. Generators could be chained without end."""
    budget, (items, *others) = current_budget(), args
    size = sum(map(budget.weigh, (*args[not weighs_items :], *kwargs.values())))
    size += ITEM_SIZE * len(items or ())
    budget.pay(size + max(0, cost(size, *args, **kwargs)))
    result = function(_stepping(budget, items) if weighs_items else items, *others, **kwargs)
    return budget.hold_all(list(result) if isinstance(result, Iterator) else _checked(result))


def _stepping(budget: Budget, items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        budget.step()
        yield item


def _call_on_container(
    budget: Budget,
    owner: Any,
    name: str,
    call: Function,
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    match name:
        case "append" | "clear" | "items" | "keys" | "popitem" | "values":
            pass
        case "get" | "setdefault" | "pop" if isinstance(owner, Mapping):
            budget.weigh(args[0])
        case "copy" | "insert" | "pop" | "reverse":
            budget.pay(ITEM_SIZE * len(owner))
        case "extend":
            args = [iterated(None, *args)]
            budget.pay(ITEM_SIZE * (len(owner) + len(*args)))
        case "update":
            budget.pay(costs.pairs(0, owner, *args))
        case "count" | "index" | "remove":
            budget.weigh([owner, args])
        case _:
            raise ValueError(f"the method {name} is not for chat templates")
    result = call(*args, **kwargs)
    if name in ("copy", "extend", "update"):
        budget.hold(owner if result is None else result)
    return result


def _operator_cost(budget: Budget, operator: str, left: Any, right: Any) -> int:
    match operator, left, right:
        case "**", int(), int() if abs(left) > 1:
            _checked(1 << min((left.bit_length() - 1) * max(0, right), costs.LONGEST_INTEGER_BITS))
        case "*", str() | list() | tuple(), int():
            return _length(left) * max(0, right)
        case "*", int(), str() | list() | tuple():
            return _length(right) * max(0, left)
        case "%", str(), _:
            size = budget.weigh([left, right])
            return size + costs.percent(size, left)
        case "+", _, _:
            return _length(left) + _length(right)
        case "-", _, _ if isinstance(left, Collection) or isinstance(right, Collection):
            raise TypeError("only numbers can be subtracted")
    return 0


def _length(value: Any) -> int:
    if isinstance(value, list | tuple):
        return ITEM_SIZE * len(value)
    return len(value) if isinstance(value, str) else 0


def _checked(result: Any) -> Any:
    if isinstance(result, int) and result.bit_length() > costs.LONGEST_INTEGER_BITS:
        raise TemplateLimitError(f"a number has over {costs.LONGEST_INTEGER_BITS} bits")
    return result
