"""The grammar of a whole reply: free thinking, then an answer or calls that are held to schemas."""

from ..grammar.lark import ANY_SPACE, ANY_TEXT, NOTHING, SPACE, Lark, either
from .markup import ID, INDEX, NAME, TAG, before_slots
from .reader import Place
from .reply_format import CallSyntax, ReplyFormat, Trigger
from .tools import Toolbox

_SLOTS = {ID: "/[A-Za-z0-9]/{9}", INDEX: "/[0-9]/{1,4}"}  # Mistral takes no other ids


def reply_grammar(
    lark: Lark, format: ReplyFormat, place: Place, answer: str | None, tools: Toolbox | None
) -> str:
    """`answer` is the expression that the answer must match, if there is one."""
    bodies = []
    if answer is not None and not (tools and tools.required):
        opening = "" if place is Place.ANSWER else format.answer.opening
        bodies.append(f"{lark.literal(opening)} {answer} ({lark.literal(format.answer.closing)})?")
    if tools is not None and format.calls is not None:
        calls = _Calls(lark, format, format.calls, tools)
        is_free = answer is None and not tools.required
        bodies.append(calls.after_any_text(place) if is_free else calls.at_once())
    body = lark.rule(either(bodies))

    if format.thinking is None or place not in (Place.START, Place.THINKING):
        return body
    opening, closing = (markup.strip() for markup in format.thinking)
    thinking = lark.up_to(closing) + (r" /\n/{0,2}" if answer is not None else "")
    if place is Place.THINKING:
        return f"{thinking} {body}"
    if answer is None and tools is not None and not tools.required:
        return f"({lark.up_to(opening, ANY_SPACE)} {thinking})? {body}"
    return f"({SPACE} {lark.literal(opening)} {thinking})? {body}"


class _Calls:
    def __init__(self, lark: Lark, format: ReplyFormat, syntax: CallSyntax, tools: Toolbox) -> None:
        self._lark = lark
        self._format = format
        self._syntax = syntax
        self._tools = tools
        self._after_heads = {
            name: lark.rule(
                f"{syntax.arguments.grammar(lark, schema)} "
                + either(self._markup(tail, name) for tail in syntax.tails)
            )
            for name, schema in tools.schemas.items()
        }
        further = NOTHING
        if tools.parallel and syntax.separator is not None:
            further = f"({self._call([syntax.separator + head for head in syntax.heads])})*"
        self._ending = lark.rule(f"{further} ({lark.literal(syntax.closing)})? {SPACE}")

    def at_once(self) -> str:
        syntax = self._syntax
        leads = [(opening + head).lstrip() for opening in syntax.openings for head in syntax.heads]
        return f"{SPACE} {self._call(leads)} {self._ending}"

    def after_any_text(self, place: Place) -> str:
        lark = self._lark
        triggers: dict[tuple[str, bool], list[Trigger]] = {}
        for trigger in self._format.triggers(self._tools.schemas):
            triggers.setdefault((trigger.text, trigger.only_first), []).append(trigger)
        first, later = [], [ANY_TEXT]
        for (text, only_first), group in triggers.items():
            rest = f"{self._call([each.lead for each in group], said=text)} {self._ending}"
            if not only_first:
                later.append(f"{lark.up_to(text)} {rest}")
            elif place is not Place.ANSWER:
                first.append(f"{lark.up_to(text, ANY_SPACE)} {rest}")
        markers = [text for text, _ in triggers]
        if place is Place.START and self._format.thinking:
            markers += filter(TAG.fullmatch, [self._format.thinking.opening.strip()])
        return either([*first, f"{lark.controls_but(markers)} {either(later)}"])

    def _call(self, leads: list[str], said: str = "") -> str:
        """One call with any of `leads`, of which `said` has been written."""
        by_start: dict[str, list[str]] = {}
        for lead in leads:
            start, _, rest = lead.partition(NAME)
            by_start.setdefault(start, []).append(rest)
        lark, choices = self._lark, []
        for start, rests in by_start.items():
            said_of_name = said[len(before_slots(start)) :]
            named = [
                f"{lark.literal(name.removeprefix(said_of_name))} "
                f"{lark.rule(either(self._markup(rest, name) for rest in rests))} {after_head}"
                for name, after_head in self._after_heads.items()
                if name.startswith(said_of_name)
            ]
            choices.append(f"{self._markup(start[len(said) :], '')} {lark.rule(either(named))}")
        return lark.rule(either(choices))

    def _markup(self, markup: str, name: str) -> str:
        parts, markup = [], markup.replace(NAME, name)
        while markup:
            fixed = before_slots(markup)
            parts += [
                self._lark.literal(fixed),
                _SLOTS.get(markup[len(fixed) : len(fixed) + 1], ""),
            ]
            markup = markup[len(fixed) + 1 :]
        return " ".join(parts) or NOTHING
