"""What the user can type."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from .._cli.options import parse_value
from .._directories import expand_home
from .._errors import Error
from .._options import Chat, Sampling, Speculation
from .._options.checks import to_utf8
from .._options.speculation import MODES
from .._text.attachments import attachment
from . import saved
from .conversation import Conversation
from .keyboard import KEYS
from .session import Session

_COMMAND = re.compile(r"(/[a-z?]+!?)(?:\s+(.*))?", re.DOTALL)
_NOT_FOR_A_CHAT = ("logprobs", "logits", "json_schema", "grammar")
_SETTINGS = [
    *(name for name in Sampling.declared if name not in _NOT_FOR_A_CHAT),
    *(name for name, option in Chat.declared.items() if option.flag),
    *Speculation.declared,
]
_LEAVING = ("/exit", "/quit", "/bye")
_HELP = f"""\
/system [TEXT]        Show or set the system message; 'none' removes it
/mode MODE            {", ".join(MODES)}
/set [NAME [VALUE]]   Show the settings, or change one, as /set temperature 0
/think on|off         Whether a model that can think does
/template NAME VALUE  Set an option of the chat template, as enable_thinking false
/attach FILE          Put a file's text before the next message
/retry                Answer the last message anew
/undo                 Take back the last message and its reply
/clear                Start again, with the same system message
/save FILE            Save the conversation; /save! replaces another file
/load FILE            Go on with a saved one
/origins              Mark each token by who proposed it, or stop that
/exit                 Leave
The VALUE 'default' undoes a setting. // begins a message with a slash.
{KEYS}"""


class Commands:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._file: Path | None = None
        """Where this conversation came from, or was saved."""
        self._actions: dict[str, Callable[[str], None]] = {
            "/help": lambda _: session.note(_HELP, "none"),
            "/system": self._system,
            "/mode": lambda mode: self._set(f"mode {mode}".strip()),
            "/think": lambda switch: self._set(f"think {switch}".strip()),
            "/set": self._set,
            "/template": self._template,
            "/attach": self._attach,
            "/retry": self._retry,
            "/undo": self._undo,
            "/clear": self._clear,
            "/save": lambda name: self._save(name, replacing=False),
            "/save!": lambda name: self._save(name, replacing=True),
            "/load": self._load,
            "/origins": self._origins,
        }

    def completions(self) -> dict[str, set[str] | None]:
        names: dict[str, set[str] | None] = dict.fromkeys([*self._actions, _LEAVING[0]])
        return names | {"/mode": set(MODES), "/think": {"on", "off"}, "/set": set(_SETTINGS)}

    def run(self, lines: Iterable[str]) -> bool:
        """Returns whether every line was carried out. One that fails does not end the chat."""
        flawless = True
        for line in lines:
            if line.strip() in _LEAVING:
                break
            try:
                self._carry_out(line)
            except (Error, ValueError) as error:
                self._session.note(f"Error: {error}", "red")
                flawless = False
        return flawless

    def resume(self, conversation: Conversation, path: Path) -> None:
        self._replace(conversation)
        self._file = path
        messages = self._session.conversation.messages
        self._session.note(f"Loaded {len(messages)} messages from {path}.")
        for message in messages[-2:]:
            text = " ".join(message["content"].split())
            self._session.note(f"{message['role']}: {text[:150]}{'...' * (len(text) > 150)}")

    def _carry_out(self, line: str) -> None:
        if command := _COMMAND.fullmatch(line.strip()):
            name = command[1].replace("/?", "/help")
            if name not in self._actions:
                raise Error(f"There is no {name}. See /help, or send it as text with /{name}.")
            if command[2] and name in ("/retry", "/undo", "/clear", "/origins"):
                raise Error(f"{name} takes nothing after it.")
            self._actions[name](command[2] or "")
        elif line.strip():
            self._session.ask(line[1:] if line.startswith("//") else line)

    def _replace(self, conversation: Conversation) -> None:
        self._session.conversation, self._session.unanswered = conversation, None

    def _system(self, text: str) -> None:
        session = self._session
        if text:
            to_utf8(text, "the system message")
            session.conversation = session.conversation.with_system("" if text == "none" else text)
        session.note(f"System message: {session.conversation.system or 'none'}")

    def _set(self, assignment: str) -> None:
        session = self._session
        name, *value = re.split(r"[\s=]+", assignment, maxsplit=1)
        name = {"temp": "temperature"}.get(name, name.replace("-", "_"))
        if name and name not in _SETTINGS:
            raise Error(f"There is no setting {name}. There are {', '.join(_SETTINGS)}.")
        options = _changed(session.options, name, *value) if value else session.options
        sampling, chat, speculation = session.engine._settings(
            {key: value for key, value in options.items() if key != "template_options"}
        )
        session.options = options
        current = {**sampling, **chat, **speculation}
        shown = [name] if name else _SETTINGS
        session.note(", ".join(f"{key} {_spelt(current[key])}" for key in shown))

    def _template(self, assignment: str) -> None:
        session = self._session
        name, *value = re.split(r"[\s=]+", assignment, maxsplit=1)
        if not value:
            raise Error("Give a name and a value, as in /template enable_thinking false")
        options = _changed(session.options.get("template_options", {}), name, *value)
        session.engine._try_template_options(options)
        session.options["template_options"] = options
        session.note(f"{name} {_spelt(options.get(name))}")

    def _attach(self, name: str) -> None:
        path = _path(name, "/attach notes.txt")
        self._session.attachments.append(attachment(path))
        self._session.note(f"{path} goes before your next message.")

    def _retry(self, _: str) -> None:
        session = self._session
        if session.unanswered is not None:
            session.ask(session.unanswered)
        else:
            session.answer(session.conversation.before(self._last_turn() + 1))

    def _undo(self, _: str) -> None:
        conversation = self._session.conversation
        if self._session.unanswered is None:
            conversation = conversation.before(self._last_turn())
        self._replace(conversation)
        self._session.note(f"Took back the last turn; {len(conversation.turns)} left.")

    def _last_turn(self) -> int:
        if not (turns := self._session.conversation.turns):
            raise Error("Nothing has been asked yet. Type a message.")
        return turns[-1]

    def _clear(self, _: str) -> None:
        self._replace(Conversation().with_system(self._session.conversation.system))
        self._file, self._session.attachments = None, []
        self._session.note("Cleared.")

    def _save(self, name: str, replacing: bool) -> None:
        path = self._file if self._file and not name else _path(name)
        if os.path.lexists(path) and path != self._file and not replacing:
            raise Error(f"{path} exists. Choose another name, or replace it with /save! {name}")
        saved.save(self._session.conversation, path)
        self._file = path
        self._session.note(f"Saved {len(self._session.conversation.messages)} messages to {path}.")

    def _load(self, name: str) -> None:
        path = _path(name)
        self.resume(saved.load(path), path)

    def _origins(self, _: str) -> None:
        session = self._session
        if not session.out.is_interactive:
            raise Error("Origins are shown by colour or style, which needs a terminal.")
        session.shows_origins = not session.shows_origins
        session.note(f"Origins are {'on' if session.shows_origins else 'off'} from the next reply.")


def _path(name: str, example: str = "/save chat.json") -> Path:
    if len(name) > 1 and name[0] == name[-1] and name[0] in "'\"":
        name = name[1:-1]
    if not name:
        raise Error(f"Name a file after the command, as in {example}")
    return expand_home(name)


def _changed(options: dict[str, Any], name: str, text: str) -> dict[str, Any]:
    value = {"on": True, "off": False}.get(text, parse_value(text))
    others = {key: each for key, each in options.items() if key != name}
    return others if value in ("default", None) else others | {name: value}


def _spelt(value: object) -> str:
    return "default" if value in (None, ()) else str(value)
