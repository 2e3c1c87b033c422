"""`bench` with several `-m`."""

import json
import re

import numpy as np
import pytest

from ssd_local import Engine
from ssd_local._bench import files
from ssd_local._bench.divergence import Divergence, Reference
from ssd_local._bench.engines import Engines
from ssd_local._bench.figures import Estimate
from ssd_local._bench.file_table import answer

from support import tiny
from support.command import fail, in_process
from support.reference import divergence, reference_logits

PROMPTS = ["One", "Two", "Three"]


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    (folder / "prompts.txt").write_text("\n".join(PROMPTS))
    details = {
        "exact": {"kind": tiny.Type.F32},
        "fine": {"kind": tiny.Type.Q8_0},
        "<b>worse": {"kind": tiny.Type.Q4_0, "noise": 0.3},
        "deeper": {"layers": 3},
    }
    paths = [tiny.write_model(folder / f"{name}.gguf", **own) for name, own in details.items()]
    return ["bench", "-f", folder / "prompts.txt", "-n", 16, *(w for p in paths for w in ("-m", p))]


@pytest.fixture
def without_memory(monkeypatch):
    """That figure takes a process for each file."""
    monkeypatch.setattr(files, "peak_bytes", lambda *_: None)


def test_the_divergence_is_that_of_llama_cpps_logits(flags, without_memory, tmp_path):
    printed = json.loads(in_process(*flags, "--json", "--report", tmp_path / "a.html").stdout)
    exact, fine, worse, deeper = printed["models"]
    assert (exact["divergence"], deeper["divergence"]) == (None, None)
    assert printed["answer"].startswith("Keep fine, the smallest file that stays close to exact")

    with Engine(exact["path"]) as engine:
        prompts = [engine.encode([{"role": "user", "content": each}]) for each in PROMPTS]
        texts = [
            each + engine.generate(each, temperature=0, max_tokens=16).tokens for each in prompts
        ]
    first, other = (
        np.vstack([reference_logits(row["path"], text[:-1])[-16:] for text in texts])
        for row in (exact, worse)
    )
    found = worse["divergence"]
    assert found["kl"]["value"] == pytest.approx(divergence(other, first), rel=0.05)
    assert found["other_token"]["value"] == pytest.approx(
        np.mean(first.argmax(1) != other.argmax(1)), abs=0.05
    )
    for figure in (
        found["kl"],
        fine["tokens_per_second"],
        fine["prompt_tokens_per_second"],
        fine["speedup"],
    ):
        assert figure["interval"][0] <= figure["value"] <= figure["interval"][1]

    body = (tmp_path / "a.html").read_text("utf-8").partition("<body>")[2]
    assert re.findall(r"<(h1|svg|table|b)\b", body) == ["h1", "svg", "table"]
    assert printed["answer"] in body


def test_files_that_do_not_fit_together_are_loaded_in_turn(flags, without_memory, monkeypatch):
    def reply(engines, *arguments):
        seen.add(engines)
        result = real(engines, *arguments)
        at_once.append(sum(bool(each._loaded) for each in seen))
        return result

    seen, at_once, real = set(), [], Engines.reply
    monkeypatch.setattr(Engines, "reply", reply)
    monkeypatch.setattr(files, "_MEMORY_PER_BYTE", 1e12)
    assert in_process(*flags).stdout.startswith("Keep fine")
    assert (len(seen), max(at_once)) == (4, 1)


@pytest.mark.slow
def test_the_table_has_every_figure(flags):
    headings = in_process(*flags[:9]).stdout.splitlines()[2]
    assert re.split(r"  +", headings) == [
        "file",
        "type",
        "size",
        "memory",
        "reads",
        "writes",
        "over the first",
        "another token",
        "divergence",
    ]


def test_the_likeliest_tokens_give_nearly_the_whole_divergence():
    random = np.random.default_rng(0)
    first = (-2 * np.log(np.arange(1, 50_001)) + random.normal(size=(20, 50_000))).astype("f")
    other = first + random.normal(0, 0.3, first.shape).astype("f")
    nats, _, rows = Reference.of(first).compare(other)
    assert nats / rows == pytest.approx(divergence(other, first), rel=0.01)
    assert Reference.of(first).compare(first) == (0, 0, 20)


@pytest.mark.parametrize(
    ("others", "opening"),
    [
        ([(50, 0.01), (25, 0.04), (15, 0.3)], "Keep 25,"),
        (
            [(25, 0.2), (15, 0.3)],
            "Keep 100 if you have room for it: even the closest other file, 25,",
        ),
        ([(25, 0.01), (200, 0.01)], "To learn which file to keep, name 200 first"),
        ([(25, None)], "25 writes fastest"),
    ],
)
def test_the_answer(others, opening):
    def row(size, nats):
        speed = Estimate(1000 / size, None)
        found = nats and Divergence(Estimate(nats, None), Estimate(nats, None))
        return files.FileRow(
            "", str(size), "", "", None, "", size, None, speed, speed, speed, found
        )

    rows = [row(*each) for each in [(100, None), *others]]
    assert answer(files.FileComparison(rows, "", "", 0)).startswith(opening)


def test_flags_that_compare_settings_are_refused(flags):
    assert "no lists" in fail(2, *flags, "--mode", "ar,auto")
    assert "give one -m" in fail(2, *flags, "--baseline", "ar")
    assert "one file twice" in fail(2, *flags, *flags[-2:])


def test_files_that_differ_only_in_their_type_go_by_that():
    assert files._labels(["acme/m:Q4_0", "acme/m:F16"]) == ["Q4_0", "F16"]
    for names in (["m-Q4_0", "n-F16"], ["m-Q4_0", "m"]):
        assert files._labels(names) == names
