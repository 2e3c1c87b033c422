import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

import click

from .._options.checks import to_utf8
from .._platform import has_unread_input
from .._result import Result
from .._text.attachments import attachment, with_attachments
from .._text.files import read_stream, read_text
from .flags import ENGINE, SAMPLING, with_flags
from .help import ManyFlags
from .options import as_usage_error, show_progress
from .output import holding_the_log, write, write_thinking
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
    help="Put a file's text before the prompt; - is standard input. Repeatable.",
)
@click.option("-s", "--system", help="A system message.")
@click.option("--raw", is_flag=True, help="Continue the prompt as it is, with no chat template.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@with_flags(*ENGINE, *SAMPLING)
def run(
    prompt: str | None,
    file: Path | None,
    attached: tuple[Path, ...],
    system: str | None,
    raw: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Answer PROMPT, or the prompt in a file or on standard input."""
    if raw and system is not None:
        raise click.UsageError("--raw has no place for a system message; drop --raw or --system")
    for_template = ("chat_template", "template_option", "think", "reasoning_effort")
    if raw and any(options[name] not in (None, ()) for name in for_template):
        raise click.UsageError("--raw uses no template; drop it, or the flag for the template")
    startup = Startup(options)
    with as_usage_error():
        text = _read_prompt(prompt, file, attached, raw)
        to_utf8(text + (system or ""), "the prompt")
    messages = [{"role": "user", "content": text}]
    if system is not None:
        messages.insert(0, {"role": "system", "content": system})

    with startup.load() as engine, show_progress() as on_progress, holding_the_log():
        if has_unread_input():
            click.echo("Standard input is left out; -a - would put it before the prompt.", err=True)
        with as_usage_error():
            stream = engine.stream(
                text if raw else messages, on_progress=on_progress, **startup.call_options
            )
        is_thinking = False
        for chunk in stream:
            if as_json:
                continue
            if chunk.reasoning or (is_thinking and chunk.text):
                write_thinking(chunk.reasoning + "\n\n" * bool(chunk.text))
                is_thinking = not chunk.text
            write(chunk.text)
        assert stream.result is not None
        write(_as_json(stream.result) + "\n" if as_json else "\n")
    click.echo(_summarize(stream.result), err=True)


def _as_json(result: Result) -> str:
    unused = ("raw", "tool_calls", "stop_string", *["reasoning"] * (not result.reasoning))
    fields = dataclasses.asdict(result).items()
    return json.dumps(
        {name: each for name, each in fields if each is not None and name not in unused}
    )


def _read_prompt(
    argument: str | None, file: Path | None, attached: tuple[Path, ...], raw: bool
) -> str:
    if argument is not None and file is not None:
        raise click.UsageError("there are two prompts; give either PROMPT or --file")
    if [file, *attached].count(_STANDARD_INPUT) > 1:
        raise click.UsageError("standard input can be read only once; give - to only one flag")
    read_file = read_text if raw else attachment
    before = [
        _standard_input() if path == _STANDARD_INPUT else read_file(path) for path in attached
    ]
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
            text = _standard_input()
        # Editors and `echo` end the last line; a message does not.
        text = text if raw else text.rstrip("\n")
    text = "".join([*before, text]) if raw else with_attachments(before, text)
    if not (text if raw else text.strip()):
        raise click.UsageError("there is no prompt; give one as PROMPT, in --file or by a pipe")
    return text


def _standard_input() -> str:
    return "" if sys.stdin is None else read_stream(sys.stdin.buffer, "Standard input")


def _summarize(result: Result) -> str:
    stats = result.stats
    parts = [
        f"{stats.generated_tokens} tokens, {stats.tokens_per_second:.1f} a second, by {stats.mode}",
        f"first after {stats.first_token_seconds:.2f} s",
    ]
    if stats.drafted_tokens:
        parts.append(f"{stats.accepted_tokens / stats.drafted_tokens:.0%} of draft tokens kept")
    if outcomes := stats.cache_hits + stats.cache_misses:
        parts.append(f"{stats.cache_hits / outcomes:.0%} of outcomes prepared")
    if result.finish_reason == "length":
        parts.append("cut at the limit of --max-tokens or --ctx-size")
    return "; ".join([*parts, f"seed {result.seed}"])
