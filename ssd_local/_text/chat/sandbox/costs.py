"""What a template may call, and how much each call can add to the size of its arguments.

A cost is an upper bound in characters, to within a small factor. Each function is given the size
of all the arguments, and then the arguments. Work that is not linear counts as size too.
"""

import re
from collections.abc import Callable, Mapping
from string import Formatter
from typing import Any

from .budget import ITEM_SIZE

Cost = Callable[..., int]

LONGEST_INTEGER_BITS = 4096
_LONGEST_FORMAT = 100_000
_LONGEST_PATH = 100
_COMPARISONS_IN_A_CHARACTER = 128


def nothing(size: int, /, *_: Any, **__: Any) -> int:
    return 0


def percent(size: int, value: Any, *_: Any, **__: Any) -> int:
    form = _short(str(value), "a format", _LONGEST_FORMAT)
    fields = re.findall(r"[%)][-+ #]*([\d*]*)\.?([\d*]*)", form)
    widths = [width for field in fields for width in field if width]
    if "*" in "".join(widths):
        raise ValueError("a format's width must be written in it")
    return sum(map(int, widths)) + size * form.count("%(")


def pairs(size: int, /, *arguments: Any, **_: Any) -> int:
    """Of making a dict. Keys can be chosen so that all their hashes collide."""
    return sum(
        len(each) * (ITEM_SIZE if isinstance(each, Mapping) else len(each)) for each in arguments
    )


def _braces(size: int, form: str, /, *_: Any, **__: Any) -> int:
    parts = Formatter().parse(_short(form, "a format", _LONGEST_FORMAT))
    fields = [(name, spec or "") for _, name, spec, _ in parts if name is not None]
    if any(re.search(r"[.\[]", name) or "{" in spec for name, spec in fields):
        raise ValueError("a format's fields must be plain names or numbers")
    widths = sum(int(width) for _, spec in fields for width in re.findall(r"\d+", spec))
    return widths + size * sum(bool(name) for name, _ in fields[1:])


def _padding(size: int, text: Any, width: int = 80, *_: Any) -> int:
    return width


def _indent(size: int, text: Any, width: int | str = 4, *_: Any, **__: Any) -> int:
    return (_lines(size, str(text)) // ITEM_SIZE + 1) * (ITEM_SIZE + _width(width))


def _replace(size: int, text: Any, old: Any, new: Any, count: Any = None) -> int:
    return str(text).count(str(old)) * max(0, len(str(new)) - len(str(old)))


def _search(size: int, text: Any, sought: Any = None, *_: Any, **named: Any) -> int:
    """Stripping, and searching backwards, may compare each character with all that are sought."""
    return size * len(sought or named.get("chars") or "") // _COMPARISONS_IN_A_CHARACTER


def _split(size: int, text: str, sep: str | None = None, maxsplit: int = -1) -> int:
    pieces = text.count(sep) if sep else len(text) // 2
    return ITEM_SIZE * (pieces if maxsplit < 0 else min(pieces, maxsplit))


def _rsplit(size: int, text: str, sep: str | None = None, maxsplit: int = -1) -> int:
    return _split(size, text, sep, maxsplit) + _search(size, text, sep)


def _lines(size: int, text: str, *_: Any, **__: Any) -> int:
    return ITEM_SIZE * sum(map(text.count, "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"))


def _words(size: int, text: Any) -> int:
    return ITEM_SIZE * size


def _joined(size: int, separator: str, items: Any) -> int:
    return len(items) * (ITEM_SIZE + len(separator))


def _join(size: int, items: Any, d: Any = "", attribute: Any = None) -> int:
    return len(items) * len(str(d)) + _path(size, items, attribute)


def _path(size: int, items: Any, attribute: Any = None, *_: Any, **__: Any) -> int:
    """Of a filter that looks up a dotted path in each item."""
    _short(str(attribute), "an attribute", _LONGEST_PATH)
    return 0


def _map(size: int, items: Any, *_: Any, attribute: Any = None, **__: Any) -> int:
    return _path(size, items, attribute)


def _keyed(size: int, items: Any, case_sensitive: Any = False, attribute: Any = None) -> int:
    return _path(size, items, attribute) + size * str(attribute).count(",")


def _sort(size: int, items: Any, reverse: Any = False, *others: Any, **named: Any) -> int:
    return _keyed(size, items, *others, **named)


def _groupby(size: int, items: Any, attribute: Any, default: Any = None, **_: Any) -> int:
    return _path(size, items, attribute) + len(items) * len(str(default))


def _sum(size: int, items: Any, attribute: Any = None, start: Any = 0) -> int:
    copies = 0 if isinstance(start, int | float) else size * len(items)
    return _path(size, items, attribute) + copies // ITEM_SIZE


def _groups(size: int, items: Any, count: int, fill_with: Any = None) -> int:
    return ITEM_SIZE * count


def _round(size: int, number: Any, precision: int = 0, *_: Any, **__: Any) -> int:
    return precision**2


def _json(
    size: int,
    value: Any,
    ensure_ascii: Any = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: Any = False,
) -> int:
    """The indentation is only bounded for one line here, and is counted as it is written."""
    longer = max(0, sum(map(len, separators or ())) - ITEM_SIZE)
    return size // ITEM_SIZE * longer + 1000 * _width(indent or 0)


def _short(text: str, what: str, longest: int) -> str:
    if len(text) > longest:
        raise ValueError(f"{what} has over {longest} characters")
    return text


def _width(width: int | str) -> int:
    return len(width) if isinstance(width, str) else max(0, width)


def _all(names: str, cost: Cost) -> dict[str, Cost]:
    return dict.fromkeys(names.split(), cost)


INSTANT_FILTERS = frozenset(
    ("abs", "attr", "count", "d", "default", "first", "last", "length", "random")
)
# These pass each item on, or hand it to another filter or test, and so need not weigh it.
SHALLOW_FILTERS: dict[str, Cost] = {
    **_all("items list reject reverse select", nothing),
    **_all("rejectattr selectattr", _path),
    **_all("batch slice", _groups),
    "map": _map,
}
LIST_FILTERS: dict[str, Cost] = {
    **_all("max min unique", _keyed),
    "groupby": _groupby,
    "join": _join,
    "sort": _sort,
    "sum": _sum,
}
OTHER_FILTERS: dict[str, Cost] = {
    **_all("capitalize dictsort e escape float forceescape int lower safe string", nothing),
    **_all("truncate upper", nothing),
    **_all("title wordcount", _words),
    "center": _padding,
    "format": percent,
    "indent": _indent,
    "replace": _replace,
    "round": _round,
    "tojson": _json,
    "trim": _search,
}
# The other tests only look at a value's type.
TESTS: dict[str, Cost] = {
    **_all("!= < <= == > >= eq equalto ge greaterthan gt in le lessthan lt ne", nothing),
    **_all("filter lower test upper", nothing),
    **_all("divisibleby even odd", percent),
}
STRING_METHODS: dict[str, Cost] = {
    **_all("capitalize casefold count endswith find index lower partition removeprefix", nothing),
    **_all("removesuffix startswith swapcase title upper isalnum isalpha isascii", nothing),
    **_all("isdecimal isdigit isidentifier islower isnumeric isspace istitle isupper", nothing),
    **_all("center ljust rjust zfill", _padding),
    **_all("lstrip rfind rindex rpartition rstrip strip", _search),
    "format": _braces,
    "join": _joined,
    "replace": _replace,
    "rsplit": _rsplit,
    "split": _split,
    "splitlines": _lines,
}
