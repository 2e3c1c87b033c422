import dataclasses
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from .._content import Content, Picture, Piece, content_of, text_in
from .._result import Chunk, Result
from .._terminal.output import holding_the_log, write
from .._terminal.summary import NO_ANSWER, has_no_answer, pace
from .._text.attachments import attachment, with_attachments
from .._text.files import read_document, read_text
from .._unicode import to_utf8
from . import standard_input
from .flags import ENGINE, NO_HISTORY, SAMPLING, with_flags
from .help import ManyFlags
from .options import as_usage_error, show_progress
from .startup import Startup

_STANDARD_INPUT = Path("-")


@click.command(cls=ManyFlags, epilog='Example: ssd-local run -a notes.txt "Summarise this"')
@click.argument("prompt", required=False)
@click.option("-f", "--file", type=click.Path(path_type=Path), help="Read the prompt from a file.")
@click.option(
    "-a",
    "--attach",
    "attached",
    multiple=True,
    type=click.Path(path_type=Path, allow_dash=True),
    help="Put a text, a PDF or a picture before the prompt; - is standard input. Repeatable.",
)
@click.option("-s", "--system", help="A system message.")
@click.option("--raw", is_flag=True, help="Continue the prompt as it is, with no chat template.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@with_flags(NO_HISTORY, *ENGINE, *SAMPLING)
def run(
    prompt: str | None,
    file: Path | None,
    attached: tuple[Path, ...],
    system: str | None,
    raw: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Answer PROMPT, or the prompt in a file or on standard input.

    Beside a prompt, a pipe or a file on standard input is attached.
    """
    if raw and system is not None:
        raise click.UsageError("--raw has no place for a system message; drop --raw or --system")
    for_template = ("chat_template", "template_option", "think", "reasoning_effort")
    if raw and any(options[name] not in (None, ()) for name in for_template):
        raise click.UsageError("--raw uses no template; drop it, or the flag for the template")
    startup = Startup(options)
    with as_usage_error():
        content = _read_prompt(prompt, file, attached, raw)
        to_utf8((text := text_in(content)) + (system or ""), "the prompt")
    messages = [{"role": "user", "content": content}]
    if system is not None:
        messages.insert(0, {"role": "system", "content": system})

    with startup.load() as generator, show_progress() as on_progress, holding_the_log():
        with as_usage_error():
            request = generator.request(text if raw else messages, startup.call_options)
            reply = generator.start(request, on_progress)
        if as_json:
            for _ in reply:
                pass
        else:
            is_prose = not (raw or options["grammar"] or options["json_schema"])
            _show(reply, is_prose)
        result = reply.result
        assert result is not None
        if as_json:
            write(_as_json(result) + "\n")
    if has_no_answer(result):
        _note(f"{NO_ANSWER} Raise --max-tokens or --ctx-size, or give --no-think.")
    _note(_summarize(result))


def _note(text: str) -> None:
    from rich.console import Console  # Importing rich is slow.

    console = Console(stderr=True, markup=False, highlight=False)
    console.print(text, soft_wrap=not console.is_terminal)


def _show(chunks: Iterable[Chunk], is_prose: bool) -> None:
    """The thinking goes to standard error, so that a pipe gets only the answer."""
    from rich.console import Console  # Importing rich is slow.

    from .._terminal.wrapping import ThinkingLines, WordWrap

    thinking, out = ThinkingLines(Console(stderr=True)), Console()
    answer = WordWrap(out.width) if is_prose and sys.stdout.isatty() else None
    for chunk in chunks:
        thinking.add(chunk)
        write(answer.add(chunk.text) if answer else chunk.text)
    thinking.close()
    write(answer.add("\n") if answer else "\n")


def _as_json(result: Result) -> str:
    unused = ("raw", "tool_calls", "stop_string", *["reasoning"] * (not result.reasoning))
    fields = dataclasses.asdict(result).items()
    return json.dumps(
        {name: each for name, each in fields if each is not None and name not in unused}
    )


def _read_prompt(
    argument: str | None, file: Path | None, attached: tuple[Path, ...], raw: bool
) -> Content:
    if argument is not None and file is not None:
        raise click.UsageError("there are two prompts; give either PROMPT or --file")
    if [file, *attached].count(_STANDARD_INPUT) > 1:
        raise click.UsageError("standard input can be read only once; give - to only one flag")
    has_prompt = argument is not None or file is not None
    if has_prompt and _STANDARD_INPUT not in (file, *attached) and standard_input.is_redirected():
        attached = (*attached, _STANDARD_INPUT)
    read_file = read_document if raw else attachment
    before = [
        standard_input.read() if path == _STANDARD_INPUT else read_file(path) for path in attached
    ]
    text: Piece
    if argument is not None:
        text = argument
    else:
        if file is not None and file != _STANDARD_INPUT:
            text = read_text(file)
        elif file is None and (
            _STANDARD_INPUT in attached or sys.stdin is None or sys.stdin.isatty()
        ):
            text = ""
        else:
            text = standard_input.read()
        if isinstance(text, Picture):
            before, text = [*before, text], ""
        # Editors and `echo` end the last line; a message does not.
        text = text if raw else text.rstrip("\n")
    content = content_of([*before, text], "") if raw else with_attachments(before, text)
    if isinstance(content, str) and not (content if raw else content.strip()):
        raise click.UsageError("there is no prompt; give one as PROMPT, in --file or by a pipe")
    if raw and not isinstance(content, str):
        raise click.UsageError("--raw has no place for a picture; drop --raw")
    return content


def _summarize(result: Result) -> str:
    stats = result.stats
    parts = [pace(stats, " a second"), f"first after {stats.first_token_seconds:.2f} s"]
    if stats.drafted_tokens:
        parts.append(f"{stats.accepted_tokens / stats.drafted_tokens:.0%} of draft tokens kept")
    if outcomes := stats.cache_hits + stats.cache_misses:
        parts.append(f"{stats.cache_hits / outcomes:.0%} of outcomes prepared")
    if result.finish_reason == "length":
        limit = (
            "a --stop string" if result.stop_string else "the limit of --max-tokens or --ctx-size"
        )
        parts.append(f"cut at {limit}")
    return "; ".join([*parts, f"seed {result.seed}"])
