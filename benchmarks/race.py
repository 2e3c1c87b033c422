"""Checks exactness, times each placement, races each against llama-server, and writes a report.

Results are saved as they come. If it is cut short, run it again and it goes on.
"""

import json
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import contenders
from compare import DRAFT_SETTINGS, read_chats, speed, warmed_up
from contenders import Contender, Timing
from race_report import MODES, Results, as_markdown, is_exact

STAGES = ("exactness", "placements", "race")
EXACTNESS_TOKENS = 32
# The first placement is timed again with each of these, to show what they are worth.
SWITCHES = ("SSD_LOCAL_STEADY_SHAPES=0", "SSD_LOCAL_REDUCED_LOGITS=0", "SSD_LOCAL_REDUCED_LOGITS=1")


@dataclass(frozen=True)
class Pair:
    target: Path
    draft: Path
    rpc: str | None

    def flags(self) -> list[object]:
        return ["-m", self.target, "-d", self.draft, *(["--rpc", self.rpc] if self.rpc else [])]


class Record:
    """Keeps the results, and the report that is made of them."""

    def __init__(self, folder: Path, title: str) -> None:
        self.report = folder / "report.md"
        self._file = folder / "results.json"
        empty = {"title": title, **{stage: {} for stage in ("machine", *STAGES)}}
        self.results: Results = (
            json.loads(self._file.read_bytes()) if self._file.exists() else empty
        )
        if self.results["title"] != title or self.results.keys() != empty.keys():
            raise click.UsageError(f"{folder} holds another race; name a new folder with -o")

    def once(self, stage: str, name: str, work: Callable[[], Any]) -> None:
        if name not in self.results[stage]:
            click.echo(f"Working on {stage}: {name}", err=True)
            self.results[stage][name] = work()
            self._file.with_suffix(".partial").write_text(json.dumps(self.results, indent=1))
            self._file.with_suffix(".partial").replace(self._file)
            self.report.write_text(as_markdown(self.results), encoding="utf-8")


@click.command(help=__doc__)
@click.option("-m", "--model", help="Named as for ssd-local.  [default: the default pair]")
@click.option("-d", "--draft")
@click.option(
    "--random-weights",
    "size",
    type=click.Choice(["8b", "1.7b", "hybrid", "mixture"]),
    help="No download.",
)
@click.option("--rpc", help="Workers, as for ssd-local.")
@click.option("--stage", "stages", type=click.Choice(STAGES), multiple=True, help="[default: all]")
@click.option(
    "--only",
    multiple=True,
    help="A placement, as for `ssd-local placements`. One that cannot be run here is passed over.",
)
@click.option("-n", "--max-tokens", default=64, show_default=True)
@click.option("--rounds", default=2, show_default=True, help="Turns that each finalist takes.")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), default="build/race", show_default=True
)
def main(
    model: str | None,
    draft: str | None,
    size: str | None,
    rpc: str | None,
    stages: tuple[str, ...],
    only: tuple[str, ...],
    max_tokens: int,
    rounds: int,
    output: Path,
) -> None:
    if size and (model or draft):
        raise click.UsageError("--random-weights makes its own models; drop it, or -m and -d")
    output.mkdir(parents=True, exist_ok=True)
    pair = Pair(*(random_pair(size, output) if size else real_pair(model, draft)), rpc)
    drafting = "its head" if pair.draft == pair.target else pair.draft.name
    record = Record(output, f"{pair.target.name} with {drafting}, {max_tokens} tokens a reply")
    record.once("machine", "doctor", lambda: ssd_local("doctor", *pair.flags()))
    record.once("machine", "random weights", lambda: size is not None)

    # Another process looks at the devices, so that this one holds none of their memory.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        allowed = pool.submit(placements_for, pair).result()
    if not (names := [name for name in only or allowed if name in allowed]):
        raise click.UsageError(f"none of those can be run here; choose among {', '.join(allowed)}")

    stages, first = stages or STAGES, names[0]
    if "exactness" in stages:
        for cache_type in ("f16", "q8_0"):
            flags = ["-n", min(max_tokens, EXACTNESS_TOKENS), "--cache-type", cache_type]
            record.once("exactness", f"{first}, {cache_type}", partial(check, pair, first, flags))
    if "placements" in stages:
        for name in names:
            record.once("placements", name, partial(check, pair, name, ["-n", max_tokens]))
        for switch in SWITCHES if first != "cpu" else ():
            work = partial(check, pair, first, ["-n", max_tokens], switch)
            record.once("placements", f"{first} with {switch}", work)
    for name in names if "race" in stages else ():
        record.once("placements", name, partial(check, pair, name, ["-n", max_tokens]))
        if not record.results["placements"][name]["skipped"]:
            devices = contenders.Devices(**allowed[name], rpc=rpc)
            record.once("race", name, partial(race, pair, devices, max_tokens, rounds))
    click.echo(f"{as_markdown(record.results)}\nThis is saved in {record.report}.")
    sys.exit(0 if is_exact(record.results) else 1)


def real_pair(model: str | None, draft: str | None) -> tuple[Path, Path]:
    from ssd_local._cli.options import fetch
    from ssd_local._loading.setup import check_setup

    pair = check_setup(model, draft, {}).pair
    if pair.draft is None:
        raise click.UsageError("placements are of two models; name a draft with -d")
    return fetch(pair.model), fetch(pair.draft)


def random_pair(size: str, folder: Path) -> tuple[Path, Path]:
    from ssd_local._models import random_shapes, random_weights

    return random_weights.random_pair(random_shapes.SHAPES[size], folder)


def placements_for(pair: Pair) -> dict[str, dict[str, Any]]:
    from ssd_local._bench.placements import candidates
    from ssd_local._devices.hardware import Hardware
    from ssd_local._models.header import Header
    from ssd_local._options import DeviceRequest, Loading

    with Hardware([DeviceRequest()], Loading(rpc=pair.rpc or "").workers) as hardware:
        return candidates(hardware.machine, Header(pair.target), Header(pair.draft))


def check(pair: Pair, name: str, flags: list[object], switch: str | None = None) -> Any:
    printed = ssd_local(
        "placements", "--json", "--only", name, *flags, *pair.flags(), switch=switch
    )
    shown = json.loads(printed)
    return shown["placements"][0] | {"exact": shown["exact"]}


def ssd_local(*arguments: object, switch: str | None = None) -> str:
    """A check that fails still prints its figures, and they belong in the report."""
    command = [sys.executable, "-P", "-m", "ssd_local", *map(str, arguments)]
    env = os.environ | dict([switch.split("=")] if switch else [])
    done = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=False, env=env)
    if not done.stdout:
        sys.exit(done.returncode)
    return done.stdout


def race(pair: Pair, devices: contenders.Devices, max_tokens: int, rounds: int) -> list[float]:
    """One contender is loaded at a time, because a GPU may not hold two."""
    chats = read_chats(None)[::2]

    def run(contender: Contender, count: int | None = None) -> list[Timing]:
        with warmed_up(contender) as running:
            return [running.answer(chat, max_tokens) for chat in chats[:count]]

    def heat(contender: Contender) -> float:
        return speed(run(contender, 1))

    servers = [
        partial(contenders.server, pair.target, None, flash, devices=each)
        for flash in (True, False)
        for each in {devices, replace(devices, expert_cache=0)}
    ]
    server = max(servers, key=lambda each: heat(each()))
    field = [contenders.ours(pair.target, pair.draft, None, mode, devices) for mode in MODES]
    field += [server(), max((server((pair.draft, *s)) for s in DRAFT_SETTINGS), key=heat)]
    replies: list[list[Timing]] = [[] for _ in field]
    for _ in range(rounds):
        for timings, contender in zip(replies, field, strict=True):
            timings.extend(run(contender))
    return [speed(timings) for timings in replies]


if __name__ == "__main__":
    main()
