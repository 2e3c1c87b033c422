"""How options are declared: as typed attributes of a group, each with its default and its help."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

from .kinds import checked


@dataclass(frozen=True)
class Flag:
    short: str | None = None
    long: str | None = None
    """It defaults to the option's name. Two with a slash between turn the option on and off."""
    metavar: str | None = None
    repeats: bool = False
    names_a_file: bool = False
    """The option's value is then that file's text."""


class Parser(NamedTuple):
    """Reads an option that may be given in other forms than its own type."""

    parse: Callable[[str, Any], object]
    """It takes the option's name and the value, and raises `ValueError` for a bad one."""
    takes: str


@dataclass(frozen=True)
class Option:
    default: Any
    help: str
    default_means: str | None = None
    """This stands for the default in the help, where the value says too little."""
    flag: Flag | None = Flag()
    parser: Parser | None = None
    served: bool = True
    """Whether a request to the server may set it, if it is an option of one reply."""
    kind: object = None
    """The group fills this in from the attribute's annotation."""

    def flags(self, name: str) -> list[str]:
        """Returns its spellings on the command line, the shortest first."""
        flag = self.flag or Flag()
        return [*filter(None, [flag.short]), flag.long or "--" + name.replace("_", "-")]

    def check(self, name: str, value: object) -> Any:
        if value is None:
            return self.default
        return self.parser.parse(name, value) if self.parser else checked(name, value, self.kind)


option: Callable[..., Any] = Option
"""Declares an attribute, whose annotation is all that the type checker then sees."""


class Options(Mapping[str, Any]):
    """A checked value for every option of one group. It never changes.

    `None` always means the default. A bad value raises `ValueError`.
    """

    declared: ClassVar[dict[str, Option]]

    def __init_subclass__(cls) -> None:
        kinds = cls.__annotations__.items()
        cls.declared = {name: replace(vars(cls)[name], kind=kind) for name, kind in kinds}

    def __init__(self, **given: Any) -> None:
        self._set(dict.fromkeys(self.declared) | given)

    def updated(self, options: Mapping[str, Any]) -> Self:
        """Returns a copy with those of `options` that belong to this group and are not `None`."""
        given = {name: options[name] for name in self if options.get(name) is not None}
        return self.replace(**given)

    def replace(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        Options._set(changed, changes)
        return changed

    def changed(self) -> dict[str, Any]:
        """Returns those that do not have their default."""
        return {name: value for name, value in self.items() if value != self.declared[name].default}

    def _set(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            vars(self)[name] = self.declared[name].check(name, value)
        self._check_together()

    def _check_together(self) -> None:
        """Raises `ValueError` for values that contradict each other."""

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("options do not change; use replace()")

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.declared)

    def __len__(self) -> int:
        return len(self.declared)

    def __hash__(self) -> int:
        return hash(tuple(self.values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.changed()})"
