"""What the model still sees. Here a token is a character."""

from ssd_local._chat.conversation import Conversation, user_message
from ssd_local._chat.fitting import fitted


def count(messages):
    return sum(len(each["content"]) for each in messages)


def turn(question, reply, *attachments):
    return user_message(attachments, question), {"role": "assistant", "content": reply}


def seen(*turns, asking="?"):
    messages = (*(message for each in turns for message in each), user_message([], asking))
    chosen = fitted(Conversation(messages), count, 4096, 4096).seen
    assert all(message.keys() == {"role", "content"} for message in chosen)
    return "|".join(message["content"] for message in chosen)


def test_nothing_goes_while_a_document_its_answer_and_a_reply_fit():
    document, answer = "D" * 2600, "a" * 800
    for first in (turn("?", answer, document), turn(f"{document}\n\n?", answer)):
        assert seen(first) == f"{document}\n\n?|{answer}|?"


def test_a_long_answer_goes_before_its_document():
    assert seen(turn("?", "a" * 1490, "D" * 2600), asking="Why?") == "D" * 2600 + "\n\nWhy?"


def test_even_a_short_attachment_outlasts_later_turns():
    text = seen(turn("?", "!", "older"), turn("?", "!", "newest"), *[turn("q", "a" * 99)] * 50)
    assert (text.startswith("newest\n\nq|"), "older" in text) == (True, False)
    assert 2048 < len(text) <= 3072 + text.count("|")


def test_of_two_attachments_the_later_stays():
    text = seen(turn("?", "!", "A" * 1900, "B" * 1900), asking="q" * 500)
    assert ("A" in text, text.count("B")) == (False, 1900)


def test_a_turn_that_fits_does_not_go_merely_to_make_room_for_later():
    text = seen(turn("a", "A" * 1000), turn("b", "B" * 1500), turn("c", "C" * 1000))
    assert ("A" in text, text.count("B"), text.count("C")) == (False, 1500, 1000)


def test_in_a_full_context_few_turns_make_the_model_read_everything_again():
    conversation, cuts = Conversation(), 0
    for _ in range(200):
        question, reply = turn("q" * 50, "a" * 50)
        asked = fitted(conversation.plus(question), count, 4096, 4096)
        cuts += asked.start != conversation.start
        conversation = asked.plus(reply)
    assert 0 < cuts <= 20
