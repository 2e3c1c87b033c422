"""What `run` and `chat` say after a reply."""

from .._result import Result, Stats

NO_ANSWER = "The reply ended while the model was still thinking, so there is no answer."


def has_no_answer(result: Result) -> bool:
    return bool(result.reasoning) and not result.text


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def pace(stats: Stats, unit: str) -> str:
    """How many tokens came, how fast, and in which mode."""
    tokens = counted(stats.generated_tokens, "token")
    if not stats.tokens_per_second:  # The first token is not timed, and no mode makes it.
        return tokens
    # Under `auto`, plain rounds may make most of the tokens while others speculate.
    is_mixed = stats.mode == "ar" and stats.drafted_tokens
    mode = "with some speculation" if is_mixed else f"by {stats.mode}"
    return f"{tokens}, {stats.tokens_per_second:.1f}{unit} {mode}"
