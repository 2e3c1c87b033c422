import json
import queue
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from .._options import ENCODER_OPTIONS, Loading
from .._terminal.output import write
from .._text.files import decode_lines
from .flags import complete_model, flags_for, with_flags
from .help import EachFlagOnce
from .options import as_usage_error, show_progress

if TYPE_CHECKING:
    from .._encoding.encoder import Pooling
    from .._encoding.texts import EncoderInput

_MOST_WAITING = 256


@click.command(
    cls=EachFlagOnce,
    short_help="Turn each line of standard input into a vector.",
    epilog="Example: ssd-local embed -m sentence-transformers/all-MiniLM-L6-v2 <notes.txt",
)
@click.option(
    "-m",
    "--model",
    required=True,
    shell_complete=complete_model,
    help="An embedder: a .gguf file, or owner/repo[:QUANT] on Hugging Face.",
)
@click.option("--truncate", is_flag=True, help="Read only the start of a line that is too long.")
@click.option("--dimensions", type=click.IntRange(1), help="Keep only this many.  [default: all]")
@click.option(
    "--pooling",
    type=click.Choice(["mean", "cls", "last"]),
    help="How a line's tokens make one vector.  [default: the model's]",
)
@with_flags(*flags_for(Loading(), ENCODER_OPTIONS))
def embed(
    model: str, truncate: bool, dimensions: int | None, pooling: "Pooling | None", **options: Any
) -> None:
    """Print a line of JSON, with `index` and `embedding`, for each line of standard input."""
    from .._encoding.encoder import Encoder

    with as_usage_error(), show_progress() as on_progress:
        embedder = Encoder(model, options, on_progress, pooling)
        embedder.vectors([], True, dimensions)  # This checks the number.
    done = 0
    with embedder:
        for lines in _lines_as_they_come():
            inputs: list[EncoderInput] = []
            try:
                for number, line in enumerate(lines, done + 1):
                    inputs.append(embedder.texts.single(line, f"Line {number}", truncate))
            finally:  # The lines before a bad one are still printed.
                for row in embedder.vectors(inputs, True, dimensions):
                    write(json.dumps({"index": done, "embedding": row.tolist()}) + "\n")
                    done += 1


def _lines_as_they_come() -> Iterator[list[str]]:
    """Those that wait share a pass, and a program that sends one line gets its answer at once."""
    if sys.stdin is None:
        return
    waiting: queue.Queue[str | Exception | None] = queue.Queue(_MOST_WAITING)

    def read() -> None:
        try:
            # Python aborts at exit if a thread is still reading its own standard input.
            with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
                for line in decode_lines(stream, "Standard input"):
                    waiting.put(line)
            waiting.put(None)
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        items = [waiting.get(), *(waiting.get() for _ in range(waiting.qsize()))]
        yield [item for item in items if isinstance(item, str)]
        if isinstance(last := items[-1], Exception):
            raise last
        if last is None:
            return
