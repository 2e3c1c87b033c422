"""Compares ssd-local with llama-server and llama-cpp-python, which take turns in one run."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import click
import contenders
from contenders import Contender, Messages, Prompt, Running, Timing

DRAFT_SETTINGS = ((3, 0.0), (3, 0.6), (7, 0.6), (7, 0.85))
LOOKUP_TOKENS = 2  # what llama-cpp-python recommends for a CPU
GREETING = [{"role": "user", "content": "Name one colour."}]
WARM_UP_TOKENS = 16
# It ends with its parent, however that ends.
BUSY_LOOP = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10**6))"


@dataclass(frozen=True)
class Setup:
    target: Path
    draft: Path | None
    threads: int

    def ours(self) -> Contender:
        """With no draft the lookup is off too, so that both sides decode plainly."""
        return contenders.ours(self.target, self.draft, self.threads, None if self.draft else "ar")

    def server(
        self, flash: bool, setting: tuple[int, float] | None = None, mapped: bool = False
    ) -> Contender:
        drafting = (self.draft, *setting) if self.draft and setting else None
        return contenders.server(self.target, self.threads, flash, drafting, mapped)


prompt_file = click.option(
    "-f", "--file", type=click.Path(path_type=Path), help="As for `ssd-local bench`."
)


@click.group(help=__doc__)
@click.option("-m", "--model", help="Named as for ssd-local.  [default: the default pair]")
@click.option("-d", "--draft", help="With none, both sides decode plainly.")
@click.option("-t", "--threads", default=2, show_default=True)
@click.pass_context
def main(context: click.Context, model: str | None, draft: str | None, threads: int) -> None:
    from ssd_local._cli.options import fetch
    from ssd_local._models import choose_pair

    pair = choose_pair(model, draft)
    target = fetch(pair.model)
    context.obj = Setup(target, None if pair.draft is None else fetch(pair.draft), threads)


@main.command()
@prompt_file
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

    system = [{"role": "system", "content": filler(setup.target, context)}] if context else []
    chats = [system + chat for chat in read_chats(file)]
    sample = chats[:: max(1, len(chats) // heat)][:heat]

    with ExitStack() as stack:
        running: dict[str, Running] = {}
        stops: dict[str, ExitStack] = {}

        def enter(field: Sequence[Contender]) -> dict[str, Running]:
            for contender in field:
                if contender.name not in running:
                    stops[contender.name] = stop = stack.enter_context(ExitStack())
                    running[contender.name] = stop.enter_context(
                        warmed_up(contender, system + GREETING)
                    )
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
        final, lookups = [setup.server(flash)], [0]
        if setup.draft:
            setting = DRAFT_SETTINGS[fastest(*(setup.server(flash, s) for s in DRAFT_SETTINGS))]
            draft_flash = bool(fastest(setup.server(False, setting), setup.server(True, setting)))
            final.append(setup.server(draft_flash, setting))
            lookups.append(LOOKUP_TOKENS)
        for lookup in lookups if library else ():
            final.append(contenders.python_library(setup.target, setup.threads, flash, lookup))
        results = take_turns(enter([setup.ours(), *final]), chats, max_tokens)
        show("tokens/s", {name: speed(replies) for name, replies in results.items()})
        show("peak MB", {name: running[name].peak_bytes() / 1e6 for name in results})


@main.command()
@click.option("--tokens", default=512, show_default=True)
@click.option("--repeats", default=5, show_default=True)
@click.pass_obj
def prompt(setup: Setup, tokens: int, repeats: int) -> None:
    """Seconds to the first token of a prompt that is not cached. All read the same token ids."""
    from filler import passages

    warm_up, *prompts = passages(setup.target, tokens, 1 + repeats)
    with ExitStack() as stack:
        field = [setup.ours(), setup.server(False), setup.server(True)]
        running = {
            c.name: stack.enter_context(warmed_up(c, warm_up[:WARM_UP_TOKENS])) for c in field
        }
        results = take_turns(running, prompts, 1)
    for name, replies in results.items():
        if (read := {reply.read_tokens for reply in replies}) != {tokens}:
            raise SystemExit(f"{name} read {read} tokens, not {tokens}, so its time is not fair.")
    waits = {name: [r.first_token_seconds for r in replies] for name, replies in results.items()}
    show("seconds", {name: statistics.median(seconds) for name, seconds in waits.items()})


@main.command()
@click.option("--repeats", default=5, show_default=True)
@click.pass_obj
def start(setup: Setup, repeats: int) -> None:
    """Seconds from starting a process to its first token, with the files in the page cache."""
    field = [setup.ours(), setup.server(True, mapped=True)]
    if setup.draft:
        field.append(setup.server(True, DRAFT_SETTINGS[0], mapped=True))
    waits: dict[str, list[float]] = {contender.name: [] for contender in field}
    for contender in field * (1 + repeats):
        began = time.perf_counter()
        with contender.start() as running:
            running.answer(ask("Why is the sky blue?"), 1)
            waits[contender.name].append(time.perf_counter() - began)
    show("seconds", {name: statistics.median(seconds[1:]) for name, seconds in waits.items()})


@main.command()
@prompt_file
@click.option("-n", "--max-tokens", default=96, show_default=True)
@click.pass_obj
def busy(setup: Setup, file: Path | None, max_tokens: int) -> None:
    """Tokens a second beside a busy process: ssd-local's defaults against settings made by hand.

    Those are one thread and --threads, each in the modes ar and sd.
    """
    chats = read_chats(file)
    field = [contenders.ours(setup.target, setup.draft)] + [
        contenders.ours(setup.target, setup.draft, threads, mode)
        for threads in sorted({1, setup.threads})
        for mode in ("ar", "sd")
    ]
    with ExitStack() as stack:
        running = {c.name: stack.enter_context(warmed_up(c)) for c in field}
        # After the warm-up, so that the time which the defaults take to adapt counts.
        loop = stack.enter_context(subprocess.Popen([sys.executable, "-c", BUSY_LOOP]))
        stack.callback(loop.kill)
        results = take_turns(running, chats, max_tokens)
    speeds = {name: speed(replies) for name, replies in results.items()}
    show("tokens/s", speeds)
    defaults, *by_hand = speeds
    best = max(by_hand, key=lambda name: speeds[name])
    click.echo(f"The defaults over the best, {best}: {speeds[defaults] / speeds[best]:.2f}")


def read_chats(file: Path | None) -> list[Messages]:
    from ssd_local._bench.prompts import BUILT_IN, read_tasks

    return [ask(task.prompt) for task in (read_tasks(file) if file else BUILT_IN)]


def ask(text: str) -> Messages:
    return [{"role": "user", "content": text}]


@contextmanager
def warmed_up(contender: Contender, question: Prompt = GREETING) -> Iterator[Running]:
    with contender.start() as running:
        running.answer(question, WARM_UP_TOKENS)
        yield running


def take_turns(
    field: dict[str, Running], prompts: Sequence[Prompt], max_tokens: int
) -> dict[str, list[Timing]]:
    names = list(field)
    replies: dict[str, list[Timing]] = {name: [] for name in names}
    for turn, question in enumerate(prompts):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            replies[name].append(field[name].answer(question, max_tokens))
    return replies


def speed(replies: Sequence[Timing]) -> float:
    return sum(r.later_tokens for r in replies) / sum(r.later_seconds for r in replies)


def show(unit: str, figures: dict[str, float]) -> None:
    """Ours comes first."""
    ours = next(iter(figures.values()))
    click.echo(f"{'':<48}{unit:>10}  ours over this")
    for name, figure in figures.items():
        click.echo(f"{name:<48}{figure:10.2f}  {ours / figure:14.2f}")


if __name__ == "__main__":
    main()
