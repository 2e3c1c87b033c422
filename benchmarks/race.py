"""Checks exactness in each placement, races each against llama-server, and writes a report.

Results are saved as they come. If it is cut short, run it again and it goes on.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click
import contenders
from compare import DRAFT_SETTINGS, read_chats, speed, warmed_up
from contenders import Contender, Timing

MODES = ("ar", "sd", "ssd", "auto")
RANDOM = "RANDOM WEIGHTS: passes cost what a real pair's do, but the agreement is made up."


@dataclass(frozen=True)
class Pair:
    target: Path
    draft: Path
    rpc: str | None

    def flags(self) -> list[object]:
        return ["-m", self.target, "-d", self.draft, *(["--rpc", self.rpc] if self.rpc else [])]


@click.command(help=__doc__)
@click.option("-m", "--model", help="Named as for ssd-local.  [default: the default pair]")
@click.option("-d", "--draft")
@click.option("--random-weights", "size", type=click.Choice(["8b", "1.7b"]), help="No download.")
@click.option("--rpc", help="Workers, as for ssd-local.")
@click.option("--only", multiple=True, help="A placement, as for `ssd-local placements`.")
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
    only: tuple[str, ...],
    max_tokens: int,
    rounds: int,
    output: Path,
) -> None:
    if size and (model or draft):
        raise click.UsageError("--random-weights makes its own models; drop it, or -m and -d")
    output.mkdir(parents=True, exist_ok=True)
    pair = Pair(*(random_pair(size, output) if size else real_pair(model, draft)), rpc)
    title = f"{pair.target.name} with {pair.draft.name}, {max_tokens} tokens a reply"

    file = output / "results.json"
    saved = json.loads(file.read_bytes()) if file.exists() else {"title": title}
    if saved["title"] != title:
        raise click.UsageError(f"{output} holds a race of {saved['title']}; name another with -o")

    def once(key: str, work: Callable[[], Any]) -> Any:
        if key not in saved:
            click.echo(f"Working on: {key}", err=True)
            saved[key] = work()
            file.with_suffix(".partial").write_text(json.dumps(saved, indent=1))
            file.with_suffix(".partial").replace(file)
        return saved[key]

    machine = once("machine", lambda: ssd_local("doctor", *pair.flags()))
    flags = ["--json", "-n", max_tokens, *(f"--only={name}" for name in only), *pair.flags()]
    check = once(
        " ".join(["exactness", *only]), lambda: json.loads(ssd_local("placements", *flags))
    )
    lines = [f"# {title}", "", *([RANDOM, ""] if size else []), "```", machine.rstrip(), "```", ""]
    lines += [f"Exact in every placement: {'yes' if check['exact'] else 'NO'}. Tokens a second:"]
    lines += ["", row("Placement", *MODES, "Server", "With the draft", "Largest margin, logits")]
    lines += [row(*["---"] * (len(MODES) + 4))]
    for trial in check["placements"]:
        if trial["skipped"]:
            lines.append(row(trial["placement"], *[""] * (len(MODES) + 2), trial["skipped"]))
        else:
            work = partial(race, pair, trial["arguments"], max_tokens, rounds)
            speeds = [f"{value:.1f}" for value in once(trial["placement"], work).values()]
            margin = max(run["largest_margin"] for run in trial["runs"])
            lines.append(row(trial["placement"], *speeds, f"{margin:.2f}"))
        (output / "report.md").write_text("\n".join([*lines, ""]), encoding="utf-8")
    click.echo("\n".join([*lines, "", f"This is saved in {output / 'report.md'}."]))
    sys.exit(0 if check["exact"] else 1)


def real_pair(model: str | None, draft: str | None) -> list[Path]:
    from ssd_local._cli.options import fetch
    from ssd_local._models import choose_pair

    pair = choose_pair(model, draft)
    if pair.draft is None:
        raise click.UsageError("placements are of two models; name a draft with -d")
    return [fetch(pair.model), fetch(pair.draft)]


def random_pair(size: str, folder: Path) -> list[Path]:
    from ssd_local._models.random_weights import SHAPES, write_random_model

    return [write_random_model(shape, folder) for shape in SHAPES[size]]


def ssd_local(*arguments: object) -> str:
    """A check that fails still prints its figures, and they belong in the report."""
    command = [sys.executable, "-P", "-m", "ssd_local", *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=False)
    if not done.stdout:
        sys.exit(done.returncode)
    return done.stdout


def race(pair: Pair, arguments: list[str], max_tokens: int, rounds: int) -> dict[str, float]:
    """One contender is loaded at a time, because a GPU may not hold two."""
    flags = dict(zip(arguments[::2], arguments[1::2], strict=True))
    layers = flags.get("--gpu-layers")
    devices = contenders.Devices(
        flags["--device"], flags["--draft-device"], layers and int(layers), pair.rpc
    )
    chats = read_chats(None)[::2]

    def run(contender: Contender, count: int | None = None) -> list[Timing]:
        with warmed_up(contender) as running:
            return [running.answer(chat, max_tokens) for chat in chats[:count]]

    def heat(contender: Contender) -> float:
        return speed(run(contender, 1))

    server = partial(contenders.server, pair.target, None, devices=devices)
    flash = max((True, False), key=lambda flash: heat(server(flash)))
    field = [contenders.ours(pair.target, pair.draft, None, mode, devices) for mode in MODES]
    field += [
        server(flash),
        max((server(flash, (pair.draft, *s)) for s in DRAFT_SETTINGS), key=heat),
    ]
    replies: dict[str, list[Timing]] = {contender.name: [] for contender in field}
    for contender in field * rounds:
        replies[contender.name] += run(contender)
    return {name: speed(timings) for name, timings in replies.items()}


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
