"""What one template takes, and how its model replies. Each fact is learnt when first needed."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import regex

from . import known_formats
from .arguments import JsonArguments
from .call_probes import BOTH, learn_calls
from .markup import TAG, after_space, common_start
from .probes import ANSWER, ASKED, IDS, NAMES, RESULT, THOUGHT, Prober, calling, probe_tools
from .reply_format import CallSyntax, ReplyFormat, Section
from .template import ChatTemplate

THINKING_FIELDS = ("reasoning_content", "thinking", "reasoning")
# Variables, each with its values for on and off. The first that a template heeds is its switch.
SWITCHES: tuple[tuple[str, Any, Any], ...] = (
    ("enable_thinking", True, False),
    ("thinking", True, False),
    ("reasoning", True, False),
    ("disable_reasoning", False, True),
    ("thinking_mode", "enabled", "disabled"),
    ("thinking_mode", "thinking", "chat"),
    ("thinking_budget", -1, 0),
    ("reasoning_effort", "high", "no_think"),
    ("reasoning_effort", "high", "none"),
    ("reasoning_effort", "high", "low"),
)
# A prompt's last tag, a word between its last two, or a last line of plain words.
_OPENED_THINKING = regex.compile(
    rf"(?:{TAG.pattern}(?<=think[^<]*)|{TAG.pattern}think{TAG.pattern}|(?<=\n)[\w ]+:)\s*$"
)


class Dialect:
    def __init__(
        self, template: ChatTemplate, ends_of_turn: Collection[str], special: Collection[str]
    ) -> None:
        """The two collections are spellings of the vocabulary's tokens."""
        self.template = template
        self._special = special
        self.probe = Prober(template, ends_of_turn)
        self.rendered_shapes: dict[bool, dict[str, tuple[str, list[str]]]] = {True: {}, False: {}}
        """What `TurnProbes` has rendered so far, with tools and without."""

    @cached_property
    def has_system_role(self) -> bool:
        text = self.probe.render({"role": "system", "content": ANSWER}, ASKED)
        return ANSWER in text or not self.probe.render(ASKED)

    @cached_property
    def keeps_system_message(self) -> bool:
        """Mistral Nemo's shows it only while the last message is the user's."""
        answer = {"role": "assistant", "content": ANSWER} | self.blank_thinking
        text = self.probe.render({"role": "system", "content": THOUGHT}, ASKED, answer)
        return THOUGHT in text or not text

    def switched(self, on: bool) -> Mapping[str, Any]:
        """The variables that turn thinking on or off."""
        return self._switch[on]

    @cached_property
    def thinking_field(self) -> str | None:
        """The key of an assistant's message under which the template takes its thinking."""
        for field in (each for each in THINKING_FIELDS if each in self.template.words):
            if THOUGHT in self._thinking_turn(field) + self._thinking_call(field):
                return field
        return None

    @cached_property
    def needs_thinking_field(self) -> bool:
        return not self.probe.render(ASKED, {"role": "assistant", "content": ANSWER}, ASKED)

    @cached_property
    def takes_text_with_thinking_and_calls(self) -> bool:
        message = self.calling(BOTH) | {self.thinking_field or "": THOUGHT, "content": ANSWER}
        return bool(self.probe.turn(message))

    @cached_property
    def shows_tools(self) -> bool:
        return NAMES[0] in self.probe.render(ASKED, tools=probe_tools())

    @cached_property
    def writes_calls(self) -> bool:
        calls = self._learnt_calls
        # Tools that we describe ourselves come with an example, which we write in JSON.
        return calls is not None and (self.shows_tools or calls.arguments == JsonArguments())

    @cached_property
    def takes_arguments_as_text(self) -> bool:
        given = self.probe.turn(calling(BOTH) | self.blank_thinking)
        return NAMES[0] not in given or repr(BOTH) in given

    @cached_property
    def takes_broken_arguments(self) -> bool:
        """Whether it writes a text of arguments as it is, even one that is not JSON."""
        message, broken = self.calling(BOTH), f'{{"{ANSWER}": "'
        message["tool_calls"][0]["function"]["arguments"] = broken
        return broken in self.probe.render(ASKED, message, tools=probe_tools())

    @cached_property
    def thinking_markers(self) -> list[str]:
        """The texts at which the template may cut a message, to take the thinking out of it."""
        own = [tag for markup in self.format.thinking or () for tag in TAG.findall(markup)]
        return sorted({*own, *known_formats.CUT_AT} & {*TAG.findall(self.template.source)})

    @cached_property
    def shows_results(self) -> bool:
        return (self.shows_tools or self.writes_calls) and RESULT in self._round_trip(IDS[0])

    @cached_property
    def needs_short_ids(self) -> bool:
        return self.shows_results and not self._round_trip("call_with_a_longer_id")

    @cached_property
    def needs_unique_ids(self) -> bool:
        """Whether it looks calls up by their ids. Some clients repeat those, or give none."""

        def with_a_later_call(id: str) -> str:
            later = self.calling(BOTH)
            later["tool_calls"][0]["id"] = id
            one, other, last = (
                {"role": "tool", "content": RESULT, "tool_call_id": each} for each in (*IDS, id)
            )
            messages = ASKED, self.calling(BOTH, BOTH), one, other, later, last
            return self.probe.render(*messages, tools=probe_tools()).replace(id, IDS[1])

        return with_a_later_call(IDS[1]) != with_a_later_call("qcallnew0")

    @cached_property
    def format(self) -> ReplyFormat:
        """Without calls."""
        thinking, (opening, closing) = self._sections
        return ReplyFormat(thinking, Section(opening if TAG.search(opening) else "", closing))

    @cached_property
    def format_with_calls(self) -> ReplyFormat:
        calls = self._learnt_calls if self.writes_calls else None
        calls = calls or known_formats.unwritten_calls(self.template.source)
        answer = self._sections[1] if self.writes_calls else self.format.answer
        return known_formats.with_variants(ReplyFormat(self.format.thinking, answer, calls))

    @cached_property
    def _sections(self) -> tuple[Section | None, Section]:
        """Of the thinking, and of the answer."""
        thinking, opening = self._learnt_thinking or (self._usual_thinking(), None)
        if opening is None:
            opening = _after(self._plain_answer.opening, *(thinking or ()))
        closing = self._plain_answer.closing.strip()
        return thinking, Section(opening if opening.strip() else "", closing)

    @cached_property
    def _switch(self) -> dict[bool, dict[str, Any]]:
        usual = self.probe.render(ASKED)
        for name, on, off in SWITCHES:
            is_named = regex.search(f"['\"]{off}['\"]", self.template.source) or off == "low"
            if name not in self.template.words or (isinstance(off, str) and not is_named):
                continue
            when_on, when_off = (self.probe.render(ASKED, **{name: each}) for each in (on, off))
            if when_on and when_off and when_on != when_off:
                keeps_its_effort = name == "reasoning_effort" and usual != when_off
                return {True: {} if keeps_its_effort else {name: on}, False: {name: off}}
        return {True: {}, False: {}}

    @cached_property
    def _learnt_thinking(self) -> tuple[Section, str] | None:
        """With the opening of the answer that follows."""
        if (field := self.thinking_field) is None:
            return None
        opening, found, rest = self._thinking_turn(field).partition(THOUGHT)
        between, _, _ = rest.partition(ANSWER)
        if not (found and TAG.search(between)):
            return None
        # It ends where the answer's own markup begins, or where a call's would.
        before_call = self._thinking_call(field).partition(THOUGHT)[2]
        ends = between.removesuffix(self._plain_answer.opening), common_start(between, before_call)
        closing = min(filter(TAG.search, [*ends, between]), key=len)
        if not opening.strip():
            prompt = self.probe.opened_turn(**self.switched(True))
            if not (opened := _OPENED_THINKING.search(prompt)):
                return None
            opening = opened[0]
        return Section(opening.lstrip(), closing), between.removeprefix(closing)

    @cached_property
    def _plain_answer(self) -> Section:
        plain = {"role": "assistant", "content": ANSWER} | self.blank_thinking
        before, found, after = self.probe.turn(plain).partition(ANSWER)
        return Section(before, after) if found else Section()

    def _usual_thinking(self) -> Section | None:
        source = self.template.source
        in_template = known_formats.usual_thinking(lambda marker: marker in source)
        return in_template or known_formats.usual_thinking(
            lambda marker: marker in self._special or marker.replace("/", "") in source
        )

    @cached_property
    def _learnt_calls(self) -> CallSyntax | None:
        def write(*arguments: Mapping[str, Any]) -> str:
            text = _after(self.probe.turn(self.calling(*arguments)), *(thinking or ()))
            is_empty_answer = all(answer) and after_space("".join(answer)).match(text)
            return _after(text, *answer) if is_empty_answer else text

        thinking, answer = self._sections
        return learn_calls(write)

    @property
    def blank_thinking(self) -> dict[str, str]:
        return dict.fromkeys(THINKING_FIELDS[: self.needs_thinking_field], "")

    def calling(self, *arguments: Mapping[str, Any]) -> dict[str, Any]:
        return calling(*arguments, as_text=self.takes_arguments_as_text) | self.blank_thinking

    def _thinking_turn(self, field: str) -> str:
        message = {"role": "assistant", "content": ANSWER, field: THOUGHT}
        return self.probe.turn(message, **self.switched(True))

    def _thinking_call(self, field: str) -> str:
        return self.probe.turn(self.calling(BOTH) | {field: THOUGHT}, **self.switched(True))

    def _round_trip(self, id: str) -> str:
        message = self.calling(BOTH)
        message["tool_calls"][0]["id"] = id
        result = {"role": "tool", "content": RESULT, "tool_call_id": id, "name": NAMES[0]}
        return self.probe.render(ASKED, message, result, tools=probe_tools())


def _after(text: str, *markups: str) -> str:
    """Without each of them that comes next, in turn."""
    for markup in filter(str.strip, markups):
        if match := after_space(markup).match(text):
            text = text[match.end() :]
    return text
