"""A reply's markers as the extension takes them, to find the answer and to count the thinking."""

from collections.abc import Collection

from ..._native import core
from .reader import Place, markers_of
from .reply_format import ReplyFormat

_PLACES = {Place.THINKING: "thinking", Place.ANSWER: "answer"}
_BEGUN_BY = {"thinking": "thinking", "answer": "answer", "end": "start", "call": "calls"}


def native_markup(
    format: ReplyFormat, place: Place, tools: Collection[str] = (), is_data: bool = False
) -> core.Markup:
    at_start, in_answer = markers_of(format, tools, inline=False, is_data=is_data)
    in_thinking = {"end": [format.thinking.closing]} if format.thinking else {}
    kinds = {"start": at_start, "answer": in_answer, "thinking": in_thinking}
    sections = core.Section.__members__
    markers = [
        core.Marker(sections[section], "".join(text.split()), sections[_BEGUN_BY[kind]])
        for section, by_kind in kinds.items()
        for kind, texts in by_kind.items()
        for text in texts
        if text.strip()
    ]
    return core.Markup(sections[_PLACES.get(place, "start")], markers)
