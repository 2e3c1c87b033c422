"""How options are declared, and how a group of them is checked.

An option is a key of a `TypedDict`, so that editors and type checkers know it as a keyword. Its
type is `Annotated` with an `Option`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, get_type_hints

from .checks import Check


@dataclass(frozen=True)
class Flag:
    short: str | None = None
    long: str | None = None
    """If it is not the option's name, with dashes. Two with a slash between turn it on and off."""
    metavar: str | None = None
    repeats: bool = False
    names_a_file: bool = False
    """Whose text is the value."""


@dataclass(frozen=True)
class Option:
    default: Any
    check: Check
    help: str
    default_means: str | None = None
    """In words, where the value says too little."""
    flag: Flag | None = Flag()
    served: bool = True
    """Of a sampling option: a request to the server may have it as a field."""

    def flags(self, name: str) -> list[str]:
        """Its spellings on the command line, the shortest first."""
        flag = self.flag or Flag()
        return [*filter(None, [flag.short]), flag.long or "--" + name.replace("_", "-")]


class Options(Mapping[str, Any]):
    """A checked value for every option of one group, as attributes too. It never changes.

    `None` always means the default. A bad value raises `ValueError`.
    """

    declared: ClassVar[dict[str, Option]]

    def __init_subclass__(cls, keywords: type) -> None:
        hints = get_type_hints(keywords, include_extras=True)
        cls.declared = {name: hint.__metadata__[0] for name, hint in hints.items()}

    def __init__(self, **given: Any) -> None:
        if unknown := given.keys() - self.declared.keys():
            raise TypeError(f"{type(self).__name__} has no option {unknown.pop()}")
        for name, option in self.declared.items():
            value = given.get(name)
            vars(self)[name] = option.default if value is None else option.check(name, value)
        self._check_together()

    def updated(self, options: Mapping[str, Any]) -> Self:
        """A copy with those of `options` that belong to this group and are not `None`."""
        given = {name: options[name] for name in self if options.get(name) is not None}
        return self.replace(**given)

    def replace(self, **changes: Any) -> Self:
        return type(self)(**vars(self) | changes)

    def changed(self) -> dict[str, Any]:
        """Those that do not have their default."""
        return {name: value for name, value in self.items() if value != self.declared[name].default}

    def _check_together(self) -> None:
        """Raises `ValueError` for values that contradict each other."""

    def __getattr__(self, name: str) -> Any:  # so that the type checker allows the attributes
        raise AttributeError(f"{type(self).__name__} has no option {name}")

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
