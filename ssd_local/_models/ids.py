"""The short names by which several models are told apart."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from .gguf_file import SHARD
from .names import ModelName, catalogue, parse_name


def by_id(names: Iterable[ModelName]) -> dict[str, ModelName]:
    """A file goes by its stem, with its folder if another has that stem, and the rest by name."""
    distinct: dict[object, tuple[str, str, ModelName]] = {}
    for name in names:
        is_a_pair = name in catalogue()
        if not is_a_pair and isinstance(path := parse_name(name), Path):
            path = path.absolute()
            stem = SHARD.sub("", path.stem if path.suffix.lower() == ".gguf" else path.name)
            distinct.setdefault((path.parent, stem), (stem, f"{path.parent.name}/{stem}", name))
        else:
            distinct.setdefault(name, (str(name), str(name), name))
    stems = Counter(stem for stem, _, _ in distinct.values())
    ids: dict[str, ModelName] = {}
    for stem, longer, name in distinct.values():
        id = os.fsencode(stem if stems[stem] == 1 else longer).decode(errors="replace")
        if ids.setdefault(id, name) != name:
            raise ValueError(f"{ids[id]} and {name} would both be called {id}; rename one")
    return ids
