"""Random conversations, in the orders that clients and agents send."""

import json
from itertools import count

from .chat_formats import tool

TOOLS = [tool("look", key={"type": "string"}), tool("note", key={"type": "string"})]


def history(rng, length):
    """The messages, and for each the texts that a prompt must keep."""
    numbers, messages, texts, waiting = count(), [], [], []
    reuses_ids = rng.random() < 0.3

    def text():
        texts[-1].append(f"Text{next(numbers)}z")
        return texts[-1][-1]

    def call():
        arguments = json.dumps({"key": text()})
        function = {
            "name": rng.choice(["look", "note"]),
            "arguments": arguments[:-2] if rng.random() < 0.2 else arguments,
        }
        waiting.append(f"call_{len(waiting) if reuses_ids else next(numbers)}")
        return {"id": waiting[-1], "type": "function", "function": function}

    for _ in range(length):
        texts.append([])
        kinds = (
            ["user"] * 3 + ["answer", "call", "system"] * 2 + ["result"] * (20 if waiting else 1)
        )
        match rng.choice(kinds):
            case "user" | "system" as role:
                message = {"role": role, "content": text()}
            case "result":
                id = waiting.pop(rng.randrange(len(waiting))) if waiting else "call_trimmed_away"
                message = {"role": "tool", "tool_call_id": id, "content": text()}
            case kind:
                waiting.clear()
                message = {"role": "assistant", "content": ""}
                if rng.random() < (0.9 if kind == "answer" else 0.4):
                    message["content"] = text()
                    if rng.random() < 0.3:
                        message["content"] += f" </think> {text()} <think> {text()}"
                if rng.random() < 0.3:
                    message["reasoning_content"] = "Hm."
                if kind == "call":
                    message["tool_calls"] = [call() for _ in range(rng.choice([1, 1, 2, 3]))]
        messages.append(message)
    return messages, texts
