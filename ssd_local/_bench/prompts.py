"""What the bench asks. Each prompt is sent as one user message."""

import json
from dataclasses import dataclass
from pathlib import Path

from .._errors import PromptError
from .._text.files import read_text

NO_CATEGORY = "other"


@dataclass(frozen=True)
class Task:
    prompt: str
    category: str = NO_CATEGORY


BUILT_IN = (
    Task(
        "Write a Python function that merges two sorted lists into one sorted list. "
        "Add a docstring.",
        "code",
    ),
    Task(
        "Write a SQL query that lists each customer's name and total spending, highest first, "
        "from the tables customers(id, name) and orders(id, customer_id, amount). Explain it.",
        "code",
    ),
    Task(
        "A train leaves at 9:40 and travels 210 km at 84 km/h. When does it arrive? "
        "Show each step.",
        "math",
    ),
    Task(
        "A baker has 96 rolls. She sells three quarters of them and packs the rest in bags of "
        "four. How many bags does she fill? Show each step.",
        "math",
    ),
    Task("Explain to a curious teenager why the sky is blue and sunsets are red.", "prose"),
    Task(
        "Write a short story about a lighthouse keeper who receives an unexpected letter.", "prose"
    ),
    Task(
        "Turn this into a JSON array of objects with name, city and age: Mira, 34, lives in "
        "Lisbon. Tomas is 51 and lives in Brno. Aiko, from Sendai, is 27. Femi, 42, is in Ibadan.",
        "rewrite",
    ),
    Task(
        "Correct the spelling and grammar, and give the whole text back: Their going to the "
        "libary tomorow, becuase the books they borowed last month is overdue and the fines keeps "
        "growing.",
        "rewrite",
    ),
)


def read_tasks(path: Path) -> list[Task]:
    lines = [
        (number, line.strip())
        for number, line in enumerate(read_text(path).split("\n"), 1)
        if line.strip()
    ]
    if not lines:
        raise PromptError(f"{path} holds no prompt. Put one on each line.")
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or lines[0][1].startswith('{"'):
        return [_task_in(line, f"Line {number} of {path}") for number, line in lines]
    return [Task(line) for _, line in lines]


def _task_in(line: str, where: str) -> Task:
    remedy = 'Write each line like {"prompt": "Hello"}.'
    try:
        record = json.loads(line.removeprefix("\ufeff"))  # files that were joined keep their marks
        prompt = record.get("prompt") if isinstance(record, dict) else None
        if isinstance(prompt, str) and prompt.strip().encode():
            category = record.get("category")
            label = "" if category is None else " ".join(str(category).split())
            return Task(prompt, label.encode(errors="replace").decode() or NO_CATEGORY)
    except (ValueError, RecursionError) as error:
        raise PromptError(f"{where} is not valid JSON ({error}). {remedy}") from None
    raise PromptError(f"{where} has no text under 'prompt'. {remedy}")
