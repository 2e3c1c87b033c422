"""Real chat templates without their models."""

import re

from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper

from ssd_local._text.chat.dialect import Dialect
from ssd_local._text.chat.reader import Parts, Place, ReplyReader
from ssd_local._text.chat.reply_grammar import reply_grammar
from ssd_local._text.chat.template import ChatTemplate
from ssd_local._text.grammar.lark import Lark
from ssd_local._text.spellings import pattern_of

from . import tiny

# What the models' own vocabularies say.
ENDS_OF_TURN = [
    *("</s>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|return|>"),
    *("<|call|>", "<end_of_turn>", "<turn|>", "<|tool_response>", "<|END_OF_TURN_TOKEN|>"),
    *("<seed:eos>", "<|end_of_msg|>", "[e~[", "<|eot|>", "<|calls|>", "<|ifm|im_end|>"),
    *("<|content_model_end_sampling|>", "<SPECIAL_12>"),
    *("<\uff5cend▁of▁sentence\uff5c>", "<\uff5chy_eos:opensource\uff5c>"),
]
# They are for speech or translation, and take no conversation.
NOT_FOR_CHAT = {
    *("MiniMaxAI-MiniMax-Music3-tts", "Zyphra-ZONOS3-Mini-tts", "hexgrad-Kokoro-82M-tts"),
    *("n4ze3m-tiny-voca-tts", "google-translategemma-4b-it"),
}
_LIKE_A_TOKEN = re.compile(r"</?[\w|\uff5c▁:\"]+>|\[/?[A-Z_]+]")


def tool(name, /, required=None, **listed):
    parameters = {"type": "object", "properties": listed}
    parameters["required"] = list(listed) if required is None else required
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def dialect_of(source):
    return Dialect(ChatTemplate(source, "<s>", "</s>"), ENDS_OF_TURN, [])


def tokens_in(source):
    return sorted(set(_LIKE_A_TOKEN.findall(source)) - set(tiny.CONTROLS))


def model_for(path, source, as_controls=True):
    """A tiny model with a token for each tag of the template."""
    own = [tag for tag in tokens_in(source) if as_controls or tag in ENDS_OF_TURN]
    others = [tag for tag in tokens_in(source) if tag not in own]
    ends = [tiny.TURN + 1 + own.index(tag) for tag in ENDS_OF_TURN if tag in own]
    return tiny.write_model(
        path,
        layers=1,
        controls=[*tiny.CONTROLS, *own],
        user_defined=others,
        template=source,
        trained_context=16384,
        header={"tokenizer.ggml.eot_token_id": ends[-1]} if ends else None,
    )


def read(format, pieces, place=Place.START, tools=None, is_cut=False, **options):
    reader = ReplyReader(format, place, tools, **options)
    parts = [*map(reader.add, pieces), reader.finish(is_cut)]
    return Parts(
        "".join(part.text for part in parts),
        "".join(part.reasoning for part in parts),
        [call for part in parts for call in part.calls],
    )


class Judge:
    """Says, by llguidance's Python interface, whether a reply fits our grammar for it."""

    eos_token_id = bos_token_id = 256

    def __init__(self, controls=()):
        self._ids = {name: id for id, name in enumerate(controls, 257)}
        self.tokens = [bytes([byte]) for byte in range(256)]
        self.tokens += [b"\xff" + name.encode() for name in ["<end>", *controls]]
        self.special_token_ids = [256, *self._ids.values()]
        self._tokenizer = LLTokenizer(TokenizerWrapper(self))

    def __call__(self, text):
        return list(text.encode() if isinstance(text, str) else text)

    def accepts(self, text, format, toolbox, place=Place.START, answer=None):
        lark = Lark(self._ids)
        grammar = lark.text(reply_grammar(lark, format, place, answer, toolbox))
        matcher = LLMatcher(self._tokenizer, grammar, log_level=0)
        assert not matcher.is_error(), matcher.get_error()
        pieces = pattern_of(self._ids).split(text)
        tokens = [
            id for each in pieces for id in ([self._ids[each]] if each in self._ids else self(each))
        ]
        return matcher.try_consume_tokens(tokens) == len(tokens) and matcher.is_accepting()
