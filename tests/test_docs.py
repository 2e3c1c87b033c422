"""The manual's examples run, with tiny models in the place of the ones that they name."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from ssd_local._cli import main
from ssd_local._models import names

from support.command import in_process, succeed
from support.encoders import EMBEDDER, RERANKER
from support.pictures import SMOLVLM, noise, write_projector
from support.server import serving

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands():
    for page in PAGES:
        for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
            if match := re.search(r"(?:^|/bin/)ssd-local (.*?)&?$", line):
                arguments = shlex.split(match[1], comments=True)
                is_slow = arguments[0] in ("bench", "placements")
                yield pytest.param(arguments, id=match[1], marks=[pytest.mark.slow] * is_slow)


@pytest.fixture
def folder(
    tiny_target, tiny_draft, seeing_target, real_embedder, real_reranker, tmp_path, monkeypatch
):
    for name, path in {
        EMBEDDER: real_embedder,
        RERANKER: real_reranker,
        SMOLVLM: seeing_target,
    }.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).symlink_to(path)
    write_projector((tmp_path / SMOLVLM).with_name("mmproj.gguf"))
    noise(0).save(tmp_path / "photo.jpg")
    shutil.copy(tiny_target, tmp_path / "target.gguf")
    types = (f"model-{kind}.gguf" for kind in ("F16", "Q8_0", "Q5_K_M", "Q4_0"))
    for name in ("draft.gguf", "small.gguf", "larger.gguf", *types):
        shutil.copy(tiny_draft, tmp_path / name)
    for name in ("prompts.jsonl", "PROMPTS"):
        (tmp_path / name).write_text('{"prompt": "Hello"}\n')
    (tmp_path / "notes.txt").write_text("The tide turns at six.\n")
    (tmp_path / "my-models").mkdir()
    pairs = {name: names.KnownPair("target.gguf", "draft.gguf", True) for name in names.catalogue()}
    monkeypatch.setattr(names, "catalogue", lambda: pairs)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_python_examples(page, folder, capsys, monkeypatch):
    program = "\n".join(blocks(page, "python"))
    if "127.0.0.1:8080" in program:
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        with serving("-m", folder / "target.gguf") as server:
            exec(program.replace("127.0.0.1:8080", server.address), {})
    else:
        exec(program, {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("arguments", list(commands()))
def test_the_commands(arguments, folder):
    name, *rest = arguments
    if name == "embed":  # It reads the process's own standard input.
        assert succeed(name, *rest[: rest.index("<")], stdin=b"Hello\n")
        return
    if name in ("serve", "worker") or {"--rpc", "--random-weights"} & {*rest}:
        # These never end, need another machine or write gigabytes, and have tests of their own.
        assert main.commands[name].make_context(name, rest).params
        return
    rest = [
        re.sub("^HuggingFaceTB/SmolLM.*", "draft.gguf", each).replace("~", ".") for each in rest
    ]
    rest += ["-n", "12"] * (name == "bench" and "-n" not in rest)
    if "--continue" in rest:
        in_process(name, stdin="Good morning\n")
    done = in_process(name, *rest, stdin="Hello\n")
    assert (done.exit_code, bool(done.stdout)) == (0, True), done.stderr


def test_the_reference_is_as_declared():
    script = runpy.run_path(str(ROOT / "docs" / "write_reference.py"))
    texts = [page.read_text("utf-8") for page in script["PAGES"]]
    assert texts == [*map(script["rewritten"], script["PAGES"])], "run docs/write_reference.py"
    sections = set(re.findall(r"<!-- generated: (\w+)", "".join(texts)))
    assert sections == {"shared", "fields", *script["GROUPS"], *main.commands}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.is_file(), file
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8") if anchor else "", re.M)
        anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
        assert anchor in ("", *anchors), f"{file}#{anchor}"
