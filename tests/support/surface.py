"""Describes what the manual lets programs rely on, as plain data."""

import inspect
import json
import re

import click

import ssd_local
from ssd_local import Engine, _options
from ssd_local._cli import main

from support import command, tiny
from support.server import HELLO, LETTERS, serving

CHAT_FIELDS = {
    "max_tokens": 3,
    "max_completion_tokens": 3,
    "temperature": 0.5,
    "top_p": 0.9,
    "seed": 1,
    "stop": ["."],
    "presence_penalty": 1,
    "frequency_penalty": 1,
    "logit_bias": {"5": 1},
    "logprobs": False,
    "top_logprobs": 0,
    "stream": False,
    "stream_options": {},
    "n": 1,
    "response_format": {"type": "json_object"},
    "top_k": 5,
    "min_p": 0.1,
    "repeat_penalty": 2,
    "json_schema": {"const": 1},
    "chat_template_kwargs": {},
    "model": "any",
    "user": "me",
    "metadata": {},
    "safety_identifier": "me",
    "service_tier": "auto",
    "prediction": {},
    "parallel_tool_calls": True,
    "prompt_cache_key": "k",
    "prompt_cache_options": {},
    "prompt_cache_retention": "24h",
    "tools": [],
    "tool_choice": "none",
    "store": False,
    **LETTERS,
}
_GREEDY = {"model": "any", "temperature": 0}
OTHER_ROUTES = {
    "/v1/responses": {"input": "Hello", "max_output_tokens": 16, **_GREEDY},
    "/v1/messages": {"messages": HELLO, "max_tokens": 4, **_GREEDY},
    "/v1/messages/count_tokens": {"messages": HELLO, "model": "any"},
    "/tokenize": {"content": "Hello"},
    "/detokenize": {"tokens": [72, 105]},
}


def write_models(folder):
    kind = tiny.Type.F32
    return (
        tiny.write_model(folder / "target.gguf", kind=kind),
        tiny.write_model(folder / "draft.gguf", kind=kind, noise=0.1),
    )


def shape(value):
    """Its fields and their types. A list has the shapes of all its items merged."""
    if isinstance(value, dict):
        return {name: shape(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_merged([shape(each) for each in value])]
    if value is None:
        return None
    return "number" if type(value) in (int, float) else type(value).__name__


def _merged(shapes):
    known = [each for each in shapes if each is not None]
    if known and isinstance(known[0], dict):
        names = dict.fromkeys(name for each in known for name in each)
        return {name: _merged([each.get(name) for each in known]) for name in names}
    if known and isinstance(known[0], list):
        return [_merged([each[0] for each in known])]
    return known[0] if known else None


def _signature(function):
    def described(parameter):
        found = {"default": repr(parameter.default)} if parameter.default != parameter.empty else {}
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            found["position"] = list(parameters).index(parameter.name)
        return found

    parameters = inspect.signature(function).parameters
    return {
        name: described(each) for name, each in parameters.items() if each.kind != each.VAR_KEYWORD
    }


def python(_):
    classes = {}
    for name in ssd_local.__all__:
        kind = getattr(ssd_local, name)
        bases = [base for base in kind.__mro__ if issubclass(base, BaseException)]
        members = {
            member: _signature(value) if inspect.isfunction(value) else {}
            for member, value in inspect.getmembers(kind)
            if not member.startswith("_")
            or (inspect.isfunction(value) and re.fullmatch(r"__a?(call|enter|iter|next)__", member))
        }
        if not bases and name not in ("Stream", "AsyncStream"):  # which only an engine makes
            members["__init__"] = _signature(kind)
        classes[name] = members | {"bases": {base.__name__: {} for base in bases}}
    groups = (_options.Loading, _options.Speculation, _options.Sampling, _options.Chat)
    defaults = {name: repr(value) for group in groups for name, value in vars(group()).items()}
    return {"classes": classes, "options": defaults}


def commands(_):
    def described(parameter, context):
        info = parameter.to_info_dict()
        found = {key: info.get(key) for key in ("multiple", "is_flag", "required", "envvar")}
        if isinstance(info["default"], int | str):
            found["default"] = repr(info["default"])
        if isinstance(parameter.type, click.Choice):
            found["takes"] = {choice: {} for choice in parameter.type.choices}
        elif not isinstance(parameter.type, click.Path):
            found["takes"] = {
                text: repr(value)
                for text in ("7", "0.5", "off", "1,2", "sd,ssd")
                for value in _parsed(parameter, text, context)
            }
        return found

    return {
        name: {
            spelling: described(parameter, click.Context(each))
            for parameter in each.params
            for spelling in parameter.opts
        }
        for name, each in main.commands.items()
    }


def _parsed(parameter, text, context):
    try:
        return [parameter.type.convert(text, parameter, context)]
    except click.BadParameter:
        return []


def json_output(models):
    target, draft = models
    pair = ("-m", target, "-d", draft, "-n", 8, "--json")
    runs = {
        "run": ("run", "Hello", *pair),
        "bench": ("bench", *pair, "--baseline", "ar", "--mode", "ssd"),
        "placements": ("placements", *pair),
        "models": ("models", target.parent, "-m", target, "--json"),
    }
    shapes = {name: shape(json.loads(command.in_process(*runs[name]).stdout)) for name in runs}
    told = command.in_process("chat", "-m", target, stdin="/help\n").stderr
    return shapes | {"chat": {name: {} for name in re.findall(r"^/\w+", told, re.MULTILINE)}}


def routes(models):
    def asked(method, path, body=None):
        with server.send(method, path, body) as connection:
            response = connection.getresponse()
            text = response.read().decode()
        events = re.findall(r"^data: (\{.*)", text, re.MULTILINE)
        body = [*map(json.loads, events)] if events else json.loads(text)
        return {"status": str(response.status), "body": shape(body)}

    common = {"max_tokens": 4, "seed": 1, **LETTERS}
    streamed = {"stream": True, "stream_options": {"include_usage": True}}
    requests = {
        "/v1/chat/completions": {"messages": HELLO, "logprobs": True, "top_logprobs": 1, **common},
        "/v1/completions": {"prompt": "Hello", "logprobs": 0, **common},
    }
    with serving("-m", models[0]) as server:
        found = {
            f"GET {path}": asked("GET", path)
            for path in ("/health", "/v1/models", "/v1/models/target.gguf", "/v1/models/other")
        }
        for path, body in requests.items():
            found[f"POST {path}"] = asked("POST", path, body)
            found[f"POST {path}, streamed"] = asked("POST", path, body | streamed)
            found[f"POST {path}, wrong"] = asked("POST", path, body | {"top_p": 9})
        for path, body in OTHER_ROUTES.items():
            found[f"POST {path}"] = asked("POST", path, body)
            found[f"POST {path}, wrong"] = asked("POST", path, dict.fromkeys(body, 0.5))
        found["fields"] = {
            name: asked(
                "POST", "/v1/chat/completions", {"messages": HELLO, "max_tokens": 3, name: value}
            )["status"]
            for name, value in CHAT_FIELDS.items()
        }
    return found


def replies(models):
    with Engine(*models) as engine:
        completion = engine.create_completion("Hello", seed=1)
        chat = engine.create_chat_completion(HELLO, max_tokens=4, seed=1)
    return {"create_completion": shape(completion), "create_chat_completion": shape(chat)}


PARTS = {part.__name__: part for part in (python, commands, json_output, routes, replies)}
