"""Compares ssd-local with llama-server and llama-cpp-python, which take turns in one run."""

import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import click
import contenders
from contenders import Contender, Messages, Reply, Running

DRAFT_SETTINGS = ((3, 0.0), (3, 0.6), (7, 0.6), (7, 0.85))
LOOKUP_TOKENS = 2  # what llama-cpp-python recommends for a CPU
TEMPLATE_TOKENS = 30  # about what a chat template adds


@dataclass(frozen=True)
class Setup:
    target: Path
    draft: Path
    threads: int

    def ours(self) -> Contender:
        return contenders.ours(self.target, self.draft, self.threads)

    def server(self, flash: bool, setting: tuple[int, float] | None = None) -> Contender:
        drafting = None if setting is None else (self.draft, *setting)
        return contenders.server(self.target, self.threads, flash, drafting)


@click.group(help=__doc__)
@click.option("-m", "--model", help="Named as for ssd-local.  [default: the default pair]")
@click.option("-d", "--draft")
@click.option("-t", "--threads", default=2, show_default=True)
@click.pass_context
def main(context: click.Context, model: str | None, draft: str | None, threads: int) -> None:
    from ssd_local._cli.options import fetch
    from ssd_local._models import choose_pair

    pair = choose_pair(model, draft)
    if pair.draft is None:
        raise click.UsageError("name a draft with -d")
    context.obj = Setup(fetch(pair.model), fetch(pair.draft), threads)


@main.command()
@click.option("-f", "--file", type=click.Path(path_type=Path), help="As for `ssd-local bench`.")
@click.option("-n", "--max-tokens", default=96, show_default=True)
@click.option("--context", default=0, help="Tokens of system message before each prompt.")
@click.option("--heat", default=4, show_default=True, help="Prompts that choose rivals' settings.")
@click.option("--library", is_flag=True, help="Run llama-cpp-python too.")
@click.pass_obj
def decode(
    setup: Setup, file: Path | None, max_tokens: int, context: int, heat: int, library: bool
) -> None:
    """Tokens a second after the first, against the fastest settings found in short heats."""
    from filler import filler

    from ssd_local._bench.prompts import BUILT_IN, read_tasks

    system = [{"role": "system", "content": filler(setup.target, context)}] if context else []
    chats = [system + ask(task.prompt) for task in (read_tasks(file) if file else BUILT_IN)]
    sample = chats[:: max(1, len(chats) // heat)][:heat]

    with ExitStack() as stack:
        running: dict[str, Running] = {}
        stops: dict[str, ExitStack] = {}

        def enter(field: Sequence[Contender]) -> dict[str, Running]:
            for contender in field:
                if contender.name not in running:
                    stops[contender.name] = stop = stack.enter_context(ExitStack())
                    running[contender.name] = stop.enter_context(warmed_up(contender, system))
            return {contender.name: running[contender.name] for contender in field}

        def fastest(*field: Contender) -> int:
            """The winner stays loaded, with the system message in its cache."""
            speeds: dict[str, float] = {}
            for name, replies in take_turns(enter(field), sample, max_tokens // 2).items():
                speeds[name] = speed(replies)
                click.echo(f"heat: {name:<48}{speeds[name]:7.1f}", err=True)
            winner = max(field, key=lambda contender: speeds[contender.name])
            for loser in set(field) - {winner}:
                del running[loser.name]
                stops[loser.name].close()
            return field.index(winner)

        flash = bool(fastest(setup.server(False), setup.server(True)))
        setting = DRAFT_SETTINGS[fastest(*(setup.server(flash, s) for s in DRAFT_SETTINGS))]
        draft_flash = bool(fastest(setup.server(False, setting), setup.server(True, setting)))
        final = [setup.server(flash), setup.server(draft_flash, setting)]
        for lookup in (0, LOOKUP_TOKENS) if library else ():
            final.append(contenders.python_library(setup.target, setup.threads, flash, lookup))
        results = take_turns(enter([setup.ours(), *final]), chats, max_tokens)
        show("tokens/s", {name: speed(replies) for name, replies in results.items()})
        show("peak MB", {name: running[name].peak_bytes() / 1e6 for name in results})


@main.command()
@click.option("--tokens", default=512, show_default=True)
@click.option("--repeats", default=5, show_default=True)
@click.pass_obj
def prompt(setup: Setup, tokens: int, repeats: int) -> None:
    """Seconds to the first token of a prompt that is not cached."""
    from filler import filler

    texts = [filler(setup.target, tokens - TEMPLATE_TOKENS, i * tokens) for i in range(repeats)]
    with ExitStack() as stack:
        field = [setup.ours(), setup.server(False), setup.server(True)]
        running = {c.name: stack.enter_context(warmed_up(c, [])) for c in field}
        results = take_turns(running, [ask(text) for text in texts], 1)
    waits = {name: [r.first_token_seconds for r in replies] for name, replies in results.items()}
    show("seconds", {name: statistics.median(seconds) for name, seconds in waits.items()})


@main.command()
@click.option("--repeats", default=5, show_default=True)
@click.pass_obj
def start(setup: Setup, repeats: int) -> None:
    """Seconds from starting a process to its first token, with the files in the page cache."""
    field = [setup.ours(), setup.server(True), setup.server(True, DRAFT_SETTINGS[0])]
    waits: dict[str, list[float]] = {contender.name: [] for contender in field}
    for contender in field * (1 + repeats):
        began = time.perf_counter()
        with contender.start() as running:
            running.answer(ask("Why is the sky blue?"), 1)
            waits[contender.name].append(time.perf_counter() - began)
    show("seconds", {name: statistics.median(seconds[1:]) for name, seconds in waits.items()})


def ask(text: str) -> Messages:
    return [{"role": "user", "content": text}]


@contextmanager
def warmed_up(contender: Contender, system: Messages) -> Iterator[Running]:
    with contender.start() as running:
        running.answer(system + ask("Name one colour."), 256)
        yield running


def take_turns(
    field: dict[str, Running], chats: Sequence[Messages], max_tokens: int
) -> dict[str, list[Reply]]:
    names = list(field)
    replies: dict[str, list[Reply]] = {name: [] for name in names}
    for turn, chat in enumerate(chats):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            replies[name].append(field[name].answer(chat, max_tokens))
    return replies


def speed(replies: Sequence[Reply]) -> float:
    return sum(r.later_tokens for r in replies) / sum(r.later_seconds for r in replies)


def show(unit: str, figures: dict[str, float]) -> None:
    """Ours comes first."""
    ours = next(iter(figures.values()))
    click.echo(f"{'':<48}{unit:>10}  ours over this")
    for name, figure in figures.items():
        click.echo(f"{name:<48}{figure:10.2f}  {ours / figure:14.2f}")


if __name__ == "__main__":
    main()
