"""Writes the inputs for the hard cases into a folder: a useless draft, and two prompt files."""

import calendar
import colorsys
import inspect
import json
import shutil
import statistics
import textwrap
from pathlib import Path

import click
import gguf
import numpy as np

RENAMES = (
    (colorsys.rgb_to_hls, "rangec", "spread"),
    (calendar.monthrange, "ndays", "length"),
    (statistics.median, "data", "values"),
    (textwrap.indent, "predicate", "wanted"),
)
PROSE = (
    "Write a short story about a lighthouse keeper who receives an unexpected letter.",
    "Write a poem about a city that is waking up.",
    "Describe a market in an imaginary country.",
    "Write a letter from an astronaut to her grandfather.",
    "Invent a legend that explains why the sea is salty.",
    "Write the opening of a detective novel.",
    "Describe a thunderstorm from a cat's point of view.",
    "Write a toast for the retirement of a beekeeper.",
)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    from ssd_local._cli.options import fetch
    from ssd_local._models import choose_pair

    folder.mkdir(parents=True, exist_ok=True)
    copies = [
        f"Repeat this file with the name `{old}` changed to `{new}`. Change nothing else.\n\n"
        f"```python\n{inspect.getsource(function)}```"
        for function, old, new in RENAMES
    ]
    for name, prompts in (("copy", copies), ("prose", PROSE)):
        lines = [json.dumps({"prompt": prompt, "category": name}) + "\n" for prompt in prompts]
        (folder / f"{name}.jsonl").write_text("".join(lines))

    # With its embeddings shuffled, the default draft costs the same and knows nothing.
    draft = choose_pair(None, None).draft
    assert draft is not None
    useless = shutil.copyfile(fetch(draft), folder / "useless.gguf")
    for tensor in gguf.GGUFReader(useless, "r+").tensors:
        if tensor.name == "token_embd.weight":
            tensor.data[:] = np.random.default_rng(0).permutation(tensor.data)


if __name__ == "__main__":
    main()
