"""Prints `heads.txt`: what llama-server drafts with each of the tiny random heads."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import heads

SERVER = Path(__file__).parents[2] / "build/llama-server/bin/llama-server"
PROMPTS = [b"Hi", b"Count: 1, 2, 3, 4", b"The tide is high. " * 9, b"a = b + c;", b"Why?", b"zzz"]
CANDIDATE = re.compile(r"draft candidate +(\d), pos +(\d): +(\d+) \( *([\d.]+)\)")
VERIFIED = re.compile(r"id = +(\d+) \(.{,20}?\), pos = +(\d+), n_seq_id[^\n]*output = 1", re.DOTALL)
DEPTH = 3
LEAST_LEAD = 1.15  # of a pick's probability over the next, so that rounding cannot swap them


def drafts(target, head, prompt):
    """The target's first token, and the head's chain after it."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    kind = "draft-eagle3" if target.name == "dense.gguf" else "draft-mtp"
    kind = "draft-dflash" if head.stem in heads.DFLASH_VARIANTS else kind
    depth = heads.BLOCK if head.stem == "dspark" else DEPTH
    flags = ["-m", target, *(["-md", head] if head != target else []), "--spec-type", kind]
    flags += ["--spec-draft-n-max", depth, "--spec-draft-p-min", 0, "--port", port, "-v"]
    flags += ["--no-warmup", "--fit", "off", "-np", 1, "-t", 1, "--no-spec-draft-backend-sampling"]
    body = {"prompt": [*prompt], "temperature": 0, "n_predict": 9, "return_tokens": True}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with tempfile.TemporaryFile() as log:
        command, env = [SERVER, *map(str, flags)], os.environ | {"LLAMA_BATCH_DEBUG": "2"}
        with subprocess.Popen(command, stdout=log, stderr=log, env=env) as server:
            while server.poll() is None:
                try:
                    url = f"http://127.0.0.1:{port}/completion"
                    reply = json.load(direct.open(url, json.dumps(body).encode()))
                    break
                except OSError as error:
                    if getattr(error, "code", 503) != 503:  # It cannot send text that is not UTF-8.
                        server.terminate()
                        return None, []
                    time.sleep(0.05)
            server.terminate()
        log.seek(0)
        text = log.read().decode(errors="replace")
    if head.stem in ("dflash2", "lilicorr"):  # No candidate of a lattice is logged.
        first_at = {int(at): int(token) for token, at in reversed(VERIFIED.findall(text))}
        return reply["tokens"][0], [first_at[len(prompt) + 1 + at] for at in range(depth)]
    found = CANDIDATE.findall(text)[: 3 * depth]
    chain = []
    for best, second in zip(found[::3], found[1::3], strict=True):
        if float(best[3]) < LEAST_LEAD * float(second[3]):
            break
        chain.append(int(best[2]))
    return reply["tokens"][0], chain


with tempfile.TemporaryDirectory() as folder:
    for target, head in heads.write_random_pairs(Path(folder)).values():
        for prompt in PROMPTS:
            first, chain = drafts(target, head, prompt)
            if chain:
                print(target.name, head.name, len(prompt) + 1, *prompt, first, *chain)
