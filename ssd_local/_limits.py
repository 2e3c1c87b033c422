"""Sizes past which input is refused at once, before it can cost much time or memory."""

MOST_FILE_BYTES = 64 << 20
MOST_PROMPT_CHARACTERS = 4_000_000
MOST_GRAMMAR_CHARACTERS = 250_000
MOST_STOPS = 256
MOST_STOP_CHARACTERS = 1000
DEEPEST_MESSAGE = 32
