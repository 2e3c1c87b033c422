"""Records a release: what it offers, and a small file in each format that it stores.

With that release installed, and never with later code:

    PYTHONPATH=tests python -P tests/release/record.py tests/release/VERSION
"""

import json
import os
import shutil
import sys
import tempfile
import threading
from pathlib import Path

import pexpect

from support import command, tiny
from support.checkpoints import write_llama2
from support.hub import StandInHub
from support.surface import PARTS, write_models

# Each with a part of its answer.
TYPED = {
    '/system Réponds "vite".': "System message",
    "Où est 東京?\\\rTwo lines.": "tokens,",
    "/save chat.json": "Saved",
    "/exit": pexpect.EOF,
}


def record_surface(folder, models):
    for name, describe in PARTS.items():
        lines = [
            f" {json.dumps(key)}: {json.dumps(each)}" for key, each in describe(models).items()
        ]
        (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record_stored_files(home, scratch, target):
    env = {"SSD_LOCAL_HOME": str(home)}
    (scratch / "ready").mkdir()
    tiny.write_model(scratch / "ready" / "ready-Q8_0.gguf", layers=1)
    with StandInHub() as hub:
        hub.publish("acme/two", write_llama2(scratch / "two"))
        hub.publish("acme/ready", scratch / "ready")
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        at_hub = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(scratch), "NO_PROXY": "127.0.0.1"}
        for name in ("acme/two", "acme/ready:Q8_0"):
            command.succeed("pull", name, env=env | at_hub)
    for lock in home.rglob("*.lock"):
        lock.unlink()

    # A download's record holds an absolute path, which a test must supply for its own machine.
    for record in home.glob("downloads/*/*.json"):
        record.write_text(record.read_text().replace(os.path.realpath(scratch), "HF_HUB_CACHE"))

    program, *arguments = *command.COMMAND, "chat", "-m", str(target), "-n", "4", "--seed", "1"
    chat = pexpect.spawn(program, arguments, cwd=scratch, env=os.environ | env, encoding="utf-8")
    for keys, answer in TYPED.items():
        chat.expect(">")
        chat.send(keys + "\r")
        chat.expect(answer)
    shutil.copy(scratch / "chat.json", home.parent)
    shutil.rmtree(home / "measurements", ignore_errors=True)  # They are only a cache.


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        models = write_models(Path(scratch))
        record_stored_files(folder / "home", Path(scratch), models[0])
        record_surface(folder, models)
