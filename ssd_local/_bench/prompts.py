"""What the bench asks. Each prompt is sent as one user message."""

import json
from pathlib import Path

from .._errors import PromptError
from .._text_files import read_text

BUILT_IN = (
    "Write a Python function that merges two sorted lists into one sorted list. Add a docstring.",
    "Write a SQL query that lists each customer's name and total spending, highest first, "
    "from the tables customers(id, name) and orders(id, customer_id, amount). Explain it.",
    "A train leaves at 9:40 and travels 210 km at 84 km/h. When does it arrive? Show each step.",
    "A baker has 96 rolls. She sells three quarters of them and packs the rest in bags of four. "
    "How many bags does she fill? Show each step.",
    "Explain to a curious teenager why the sky is blue and sunsets are red.",
    "Write a short story about a lighthouse keeper who receives an unexpected letter.",
    "Turn this into a JSON array of objects with name, city and age: Mira, 34, lives in Lisbon. "
    "Tomas is 51 and lives in Brno. Aiko, from Sendai, is 27. Femi, 42, is in Ibadan.",
    "Correct the spelling and grammar, and give the whole text back: Their going to the libary "
    "tomorow, becuase the books they borowed last month is overdue and the fines keeps growing.",
)


def read_prompts(path: Path) -> list[str]:
    lines = [
        (number, line.strip())
        for number, line in enumerate(read_text(path).split("\n"), 1)
        if line.strip()
    ]
    if not lines:
        raise PromptError(f"{path} holds no prompt. Put one on each line.")
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or lines[0][1].startswith('{"'):
        return [_prompt_in(line, f"Line {number} of {path}") for number, line in lines]
    return [line for _, line in lines]


def _prompt_in(line: str, where: str) -> str:
    remedy = 'Write each line like {"prompt": "Hello"}.'
    try:
        record = json.loads(line.removeprefix("\ufeff"))  # files that were joined keep their marks
        prompt = record.get("prompt") if isinstance(record, dict) else None
        if isinstance(prompt, str) and prompt.encode().strip():
            return prompt
    except (ValueError, RecursionError) as error:
        raise PromptError(f"{where} is not valid JSON ({error}). {remedy}") from None
    raise PromptError(f"{where} has no text under 'prompt'. {remedy}")
