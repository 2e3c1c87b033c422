import io
import itertools

import pyte
import pytest
from rich.console import Console

from ssd_local import Chunk
from ssd_local._chat import markdown
from ssd_local._chat.views import RichView

STEPS = "".join(f"{n}. Step {n} has **just** enough words to reach x.\n" for n in range(1, 15))
CODE = "".join(f"    line_{n} = '日本語' * {n}\n" for n in range(25))
REPLY = f"""\
## Title

<think>Roses are *red*,
violets [bold]blue[/bold]. {"And so on. " * 9}\x1b[2J\x07

{STEPS}
```python
def f():
{CODE}```

| a | b |
|---|---|
| 1 | 2 |

[1]: https://example.com
"""


def shown(pieces):
    """All that a small terminal then holds, with what has scrolled away."""
    console = Console(file=io.StringIO(), force_terminal=True, width=44, height=10)
    view = RichView(console)
    for piece in pieces:
        view.add(Chunk(piece, []))
    view.close()
    screen = pyte.HistoryScreen(44, 10, history=1000)
    pyte.Stream(screen).feed(console.file.getvalue().replace("\n", "\r\n"))
    rows = [*screen.history.top, *(screen.buffer[row] for row in range(10))]
    return "\n".join("".join(row[at].data for at in range(44)).rstrip() for row in rows).strip()


def test_it_is_rendered_and_no_word_is_lost():
    text = shown([REPLY])
    assert text.startswith("Title\n\n<think>Roses are red,\nviolets [bold]blue[/bold].")
    assert f"\ndef f():\n{CODE}" in text
    assert "\ufffd[2J\ufffd" in text
    assert text.endswith("[1]: https://example.com")
    assert not {"*just*", "```", "---"} & set(text.split())


@pytest.mark.parametrize("share", [1e9, 0.005, 1e-9], ids=["always", "usual", "seldom"])
def test_streaming_ends_in_the_same_words_however_often_it_renders(monkeypatch, share):
    monkeypatch.setattr(markdown, "_SHARE_OF_TIME", share)
    streamed = shown(REPLY[at : at + 9] for at in range(0, len(REPLY), 9))
    assert streamed.split() == shown([REPLY]).split()


@pytest.mark.parametrize(
    "text", ["<http://example.com/%1B%5B2J>", "[a](http://b/\x1b[2J) &#27;[2J"]
)
def test_what_the_parser_decodes_is_not_obeyed(text):
    console = Console(file=io.StringIO(), force_terminal=True)
    view = RichView(console)
    view.add(Chunk(text, []))
    view.close()
    assert "\x1b[2J" not in console.file.getvalue()


@pytest.mark.parametrize("share", [1e9, 1e-9], ids=["always", "seldom"])
def test_no_word_is_broken_at_the_margin_at_any_moment(monkeypatch, share):
    monkeypatch.setattr(markdown, "_SHARE_OF_TIME", share)
    text = "Some considerable paragraphs continue interminably, notwithstanding margins. " * 2
    for first in (3, 40):
        console = Console(file=io.StringIO(), force_terminal=True, width=44, height=30)
        view, screen = RichView(console), pyte.Screen(44, 30)
        for start, end in itertools.pairwise([0, *range(first, len(text), 3)]):
            view.add(Chunk(text[start:end], []))
            pyte.Stream(screen).feed(console.file.getvalue().replace("\n", "\r\n"))
            console.file = io.StringIO()
            assert " ".join(screen.display).split() == text[:end].split()
