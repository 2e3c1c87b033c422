"""Embeds 1,000 sentences through ssd-local's server and llama-server, which take turns."""

import json
import re
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pydoc_data.topics import topics

import click
import contenders

from ssd_local._cli.options import fetch

SENTENCES = 1000
# These are the slots, the tokens of a pass, and whether attention is fused.
SERVER_SETTINGS = [
    (slots, tokens, flash)
    for slots, tokens in ((4, 256), (16, 256), (16, 512), (32, 512), (64, 1024))
    for flash in ("on", "off")
]


def sentences() -> list[str]:
    """They come from the language reference that is installed with Python."""
    text = " ".join(" ".join(topics.values()).split())
    found = re.findall(r"(?<=\. )[A-Z][^.]{20,300}\.", text)
    return [*dict.fromkeys(found)][:SENTENCES]


def seconds_at(url: str, texts: list[str]) -> float:
    body = json.dumps({"input": texts, "encoding_format": "base64"}).encode()
    request = urllib.request.Request(
        f"{url}/embeddings", body, {"Content-Type": "application/json"}
    )
    began = time.perf_counter()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        assert len(json.load(response)["data"]) == len(texts)
    return time.perf_counter() - began


@contextmanager
def ours(model: Path) -> Iterator[str]:
    command = [sys.executable, "-P", "-m", "ssd_local", "serve", "--port", "0", "-m", str(model)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            yield next(line for line in process.stderr if line.startswith("Listening")).split()[-1]
        finally:
            process.terminate()


@contextmanager
def theirs(model: Path, setting: tuple[int, int, str]) -> Iterator[str]:
    slots, tokens, flash = setting
    flags: list[object] = ["-m", model, "--embeddings", "-np", slots, "-fa", flash, "-cram", 0]
    with contenders.llama_server(
        [*flags, "-b", tokens, "-ub", tokens, "-c", 512 * slots]
    ) as started:
        yield started[0]


@click.command(help=__doc__)
@click.option("-m", "--model", default="sentence-transformers/all-MiniLM-L6-v2:Q8_0")
@click.option("--rounds", default=5, show_default=True)
def main(model: str, rounds: int) -> None:
    path, texts = fetch(model), sentences()

    def heat(setting: tuple[int, int, str]) -> float:
        with theirs(path, setting) as url:
            return min(seconds_at(url, texts[:200]) for _ in range(2))

    best = min(SERVER_SETTINGS, key=heat)
    with ours(path) as our_url, theirs(path, best) as their_url:
        pairs = [(seconds_at(our_url, texts), seconds_at(their_url, texts)) for _ in range(rounds)]
    own, other = (len(texts) / statistics.median(column) for column in zip(*pairs, strict=True))
    ratio = statistics.median(slower / faster for faster, slower in pairs)
    click.echo(
        f"Of {len(texts)} sentences, a second: ssd-local {own:.0f}, llama-server {other:.0f}."
    )
    click.echo(f"The ratio is {ratio:.2f}. The server's slots, batch and fusing were {best}.")


if __name__ == "__main__":
    main()
