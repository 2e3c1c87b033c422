"""What models are asked in the short measurements at load."""

from .._errors import PromptError
from .._loading.loaded_model import LoadedModel
from .._text.prompt import Prompt

REPLY_TOKENS = 48
_QUESTIONS = (
    "Why do ships made of steel float?",
    "Write a function that finds the longest word in a file.",
    "Plan a rainy weekend for two children, with a budget of 60 euros.",
)


def questions_for(model: LoadedModel) -> list[Prompt]:
    try:
        model.encoder.encode([{"role": "user", "content": _QUESTIONS[0]}])
    except PromptError:  # The model has no chat template.
        return list(_QUESTIONS)
    return [[{"role": "user", "content": question}] for question in _QUESTIONS]
