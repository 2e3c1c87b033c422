"""Chooses what the model stops seeing when a conversation outgrows the context."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache

from .._content import Piece
from .conversation import Conversation, Message, split_attachments

Count = Callable[[Sequence[Message]], float]

_SHORTEST_REPLY = 128  # An attachment that leaves fewer tokens than this does not fit.
# Dropping a turn makes the model read the rest again. So that this is not due at every turn,
# further ones go with it, as long as this share of the room stays filled.
_LEAST_FULLNESS = 0.7


def fitted(question: Conversation, count: Count, context: int, max_tokens: int) -> Conversation:
    """The oldest turns go first, and the newest attachment last. The last turn always stays."""
    usual_reply = max(1, min(max_tokens, context // 4))
    if question.start == 0 and count(question.seen) + usual_reply <= context:
        return question

    shortest_reply = max(1, min(max_tokens, context // 16, _SHORTEST_REPLY))
    starts = [question.start, *(turn for turn in question.turns if turn > question.start)]
    source, documents = _newest_documents(question, count, context)

    def choice(start: int, documents: tuple[Piece, ...]) -> Conversation:
        return Conversation(question.messages, start, documents if start > source else ())

    @cache
    def size(start: int, documents: tuple[Piece, ...]) -> float:
        return count(choice(start, documents).seen)

    while documents and size(starts[-1], documents) + shortest_reply > context:
        documents = documents[1:]
    # The reply shares with the earlier turns what the last turn and the documents leave.
    spare = context - size(starts[-1], documents)
    room = context - min(usual_reply, max(shortest_reply, spare / 3))

    def first_within(tokens: float) -> int:
        return bisect_left(starts, True, key=lambda start: size(start, documents) <= tokens)

    if size(starts[0], documents) <= room:
        return choice(starts[0], documents)
    least = context - spare + (room - context + spare) * _LEAST_FULLNESS
    chosen = max(first_within(room), first_within(least) - 1)
    return choice(starts[min(chosen, len(starts) - 1)], documents)


def _newest_documents(
    conversation: Conversation, count: Count, context: int
) -> tuple[int, tuple[Piece, ...]]:
    """The index of the last message that has attachments, and those.

    Failing that, the longest message counts as one, if it is long enough to be a pasted document.
    """
    messages, turns = conversation.messages, conversation.turns
    for turn in reversed(turns):
        if attachments := split_attachments(messages[turn])[0]:
            return turn, tuple(attachments)
    turn = max(reversed(turns), key=lambda turn: len(messages[turn]["content"]))
    is_long = count([messages[turn]]) > context / 3
    return turn, (messages[turn]["content"],) if is_long else ()
