"""What the user can type."""

import os
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
from prompt_toolkit.completion import Completer

from .._directories import expand_home
from .._errors import Error
from .._options import Chat, Sampling, Speculation
from .._options.speculation import MODES
from .._terminal.summary import counted
from .._terminal.values import parse_value
from .._text.attachments import attachment
from .._unicode import to_utf8
from . import saved
from .archive import archived
from .completion import commands, models, paths
from .conversation import Conversation, Message, split_attachments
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
_LISTED_CHATS = 20
_HELP = f"""\
/system [TEXT]        Show or set the system message; 'none' removes it
/model [NAME]         Show the model, or go on with another
/mode MODE            {", ".join(MODES)}
/set [NAME [VALUE]]   Show the settings, or change one, as /set temperature 0
/think on|off         Whether a model that can think does
/template NAME VALUE  Set an option of the chat template, as enable_thinking false
/attach FILE          Put a text, PDF or picture before the next message; 'none' drops those
/retry                Answer the last message anew
/edit                 Change the last message in your editor, and ask again
/undo                 Take back the last message and its reply
/clear                Start again, with the same system message
/chats [N|all]        List the earlier conversations, or go on with one
/save FILE            Write this one to a file; /save! replaces another file
/load FILE            Go on with a saved one
/origins              Mark each token by who proposed it, or stop that
/exit                 Leave
The VALUE 'default' undoes a setting. // begins a message with a slash.
{KEYS}"""


class Commands:
    def __init__(self, session: Session, change_model: Callable[[str], None] | None = None) -> None:
        """`change_model` gives the session the model of that name."""
        self._session = session
        self._change_model = change_model
        self._file: saved.SavedChat | None = None
        """This conversation came from this file of the user's, or was saved to it."""
        self._listed: list[Path] = []
        """The numbers that `/chats` last showed stand for these files."""
        self._actions: dict[str, Callable[[str], None]] = {
            "/help": lambda _: session.note(_HELP, "none"),
            "/system": self._system,
            "/model": self._model,
            "/mode": lambda mode: self._set(f"mode {mode}".strip()),
            "/think": lambda switch: self._set(f"think {switch}".strip()),
            "/set": self._set,
            "/template": self._template,
            "/attach": self._attach,
            "/retry": lambda _: session.retry(),
            "/edit": self._edit,
            "/undo": self._undo,
            "/clear": self._clear,
            "/chats": self._chats,
            "/save": lambda name: self._save(name, replacing=False),
            "/save!": lambda name: self._save(name, replacing=True),
            "/load": self._load,
            "/origins": self._origins,
        }

    def completer(self) -> Completer:
        after: dict[str, Any] = dict.fromkeys([*self._actions, _LEAVING[0]])
        after |= {"/mode": set(MODES), "/think": {"on", "off"}, "/set": set(_SETTINGS)}
        after |= dict.fromkeys(("/attach", "/load", "/save", "/save!"), paths())
        return commands(after | {"/model": models()})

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
            self._session.keep()
        return flawless

    def resume(self, file: saved.SavedChat, is_archived: bool) -> None:
        session, messages = self._session, file.messages
        self._switch(session.archive.as_it_was_seen(file), file if is_archived else None)
        self._file = None if is_archived else file
        source = "" if is_archived else f" from {file.path}"
        session.note(f"Loaded {counted(len(messages), 'message')}{source}.")
        if not is_archived and (others := sorted(file.fields.keys() - {"version", "messages"})):
            session.note(f"These stay in the file, and the chat ignores them: {', '.join(others)}.")
        for message in messages[-2:]:
            session.note(f"{message['role']}: {_excerpt(message, 150)}")
        if messages and messages[-1]["role"] == "user":
            session.note("That message has no reply yet. /retry asks for one.")

    def _carry_out(self, line: str) -> None:
        if command := _COMMAND.fullmatch(line.strip()):
            name = command[1].replace("/?", "/help")
            if name not in self._actions:
                raise Error(f"There is no {name}. See /help, or send it as text with /{name}.")
            if command[2] and name in ("/retry", "/edit", "/undo", "/clear", "/origins"):
                raise Error(f"{name} takes nothing after it.")
            self._actions[name](command[2] or "")
        elif line.strip():
            self._session.ask(line[1:] if line.startswith("//") else line)

    def _switch(self, conversation: Conversation, archived: saved.SavedChat | None = None) -> None:
        self._session.conversation, self._session.unanswered = conversation, None
        self._session.archive.switch(conversation.messages, archived)

    def _system(self, text: str) -> None:
        session = self._session
        if text:
            to_utf8(text, "the system message")
            session.conversation = session.conversation.with_system("" if text == "none" else text)
        session.note(f"System message: {session.conversation.system or 'none'}")

    def _model(self, name: str) -> None:
        if name and self._change_model is not None:
            self._change_model(_unquoted(name))
        model = self._session.generator.model
        self._session.note(f"{model.path.name}, {model.context} tokens.")

    def _edit(self, _: str) -> None:
        session = self._session
        before = session.last_asked()
        try:
            edited = click.edit(before, extension=".md", require_save=False) or ""
        except click.ClickException as error:
            raise Error(f"{error.message}. Set EDITOR to your editor's command.") from error
        if (text := edited.rstrip("\n")).strip() in ("", before.strip()):
            session.note("Nothing has changed.")
            return
        session.ask_instead(text)

    def _set(self, assignment: str) -> None:
        session = self._session
        name, *value = re.split(r"[\s=]+", assignment, maxsplit=1)
        name = {"temp": "temperature"}.get(name, name.replace("-", "_"))
        if name and name not in _SETTINGS:
            raise Error(f"There is no setting {name}. There are {', '.join(_SETTINGS)}.")
        options = _changed(session.options, name, *value) if value else session.options
        request = session.generator.request([], options)
        session.options = options
        current = {**request.sampling, **request.chat, **request.speculation}
        shown = [name] if name else _SETTINGS
        session.note(", ".join(f"{key} {_spelt(current[key])}" for key in shown))

    def _template(self, assignment: str) -> None:
        session = self._session
        name, *value = re.split(r"[\s=]+", assignment, maxsplit=1)
        if not value:
            raise Error("Give a name and a value, as in /template enable_thinking false")
        options = _changed(session.options.get("template_options", {}), name, *value)
        session.generator.model.encoder.check_options(options)
        session.options["template_options"] = options
        session.note(f"{name} {_spelt(options.get(name))}")

    def _attach(self, name: str) -> None:
        if name == "none":
            self._session.attachments = []
            self._session.note("Nothing goes before your next message.")
            return
        path = _path(name, "/attach notes.txt")
        self._session.attach([attachment(path)])
        self._session.note(f"{path} goes before your next message.")

    def _undo(self, _: str) -> None:
        session = self._session
        session.undo()
        session.note(f"Took back the last turn; {len(session.conversation.turns)} left.")
        if session.attachments:
            session.note("What was attached goes before your next message, unless /attach none.")

    def _clear(self, _: str) -> None:
        self._switch(Conversation().with_system(self._session.conversation.system))
        self._file, self._session.attachments = None, []
        self._session.note("Cleared.")

    def _chats(self, choice: str) -> None:
        current = self._session.archive.file
        others = {path: at for path, at in archived() if not current or path != current.path}
        if choice not in ("", "all"):
            numbered = {str(number): path for number, path in enumerate(self._listed or others, 1)}
            if choice not in numbered:
                raise Error(f"There is no conversation {choice}. Give a number from /chats.")
            self.resume(saved.load(numbered[choice]), is_archived=True)
            return
        self._listed = list(others)
        shown = self._listed if choice else self._listed[:_LISTED_CHATS]
        for number, path in enumerate(shown, 1):
            changed = time.strftime("%Y-%m-%d %H:%M", time.localtime(others[path]))
            self._session.note(f"{number:>3}  {changed}  {_description(path)}", "none")
        more = f" /chats all lists all {len(others)}." * (len(shown) < len(others))
        self._session.note(
            f"/chats N goes on with one.{more}" if others else "There are no others."
        )

    def _save(self, name: str, replacing: bool) -> None:
        file, messages = self._file, self._session.conversation.messages
        if file is None or (name and os.path.realpath(_path(name)) != os.path.realpath(file.path)):
            file = saved.SavedChat(_path(name))
        file.save(messages, replacing)
        self._file = file
        self._session.note(f"Saved {counted(len(messages), 'message')} to {file.path}.")

    def _load(self, name: str) -> None:
        self.resume(saved.load(_path(name)), is_archived=False)

    def _origins(self, _: str) -> None:
        session = self._session
        if not session.out.is_interactive:
            raise Error("Origins are shown by colour or style, which needs a terminal.")
        session.shows_origins = not session.shows_origins
        session.note(f"Origins are {'on' if session.shows_origins else 'off'} from the next reply.")


def _description(path: Path) -> str:
    try:
        asked = [each for each in saved.load(path).messages if each["role"] == "user"]
    except Error as error:
        return str(error)
    return f"{counted(len(asked), 'turn'):<9}  {_excerpt(asked[0], 42) if asked else ''}"


def _excerpt(message: Message, length: int) -> str:
    """Returns one line, which has only the names of the attachments."""
    attachments, text = split_attachments(message)
    names = (
        each.partition("\n")[0] if isinstance(each, str) else "[picture]" for each in attachments
    )
    text = " ".join([*names, *text.split(maxsplit=length)[:length]])
    return text[:length] + "..." * (len(text) > length)


def _unquoted(name: str) -> str:
    is_quoted = len(name) > 1 and name[0] == name[-1] and name[0] in "'\""
    return name[1:-1] if is_quoted else name


def _path(name: str, example: str = "/save chat.json") -> Path:
    if not (name := _unquoted(name)):
        raise Error(f"Name a file after the command, as in {example}")
    return expand_home(name)


def _changed(options: dict[str, Any], name: str, text: str) -> dict[str, Any]:
    value = {"on": True, "off": False}.get(text, parse_value(text))
    others = {key: each for key, each in options.items() if key != name}
    return others if value in ("default", None) else others | {name: value}


def _spelt(value: object) -> str:
    return "default" if value in (None, ()) else str(value)
