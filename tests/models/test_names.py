from pathlib import Path

import pytest

from ssd_local import ModelError
from ssd_local._models.names import Pair, Repository, choose_pair, parse_name
from ssd_local._models.repository import choose_gguf, choose_in

TARGET = "HuggingFaceTB/SmolLM2-1.7B-Instruct:Q4_0"
DRAFT = "HuggingFaceTB/SmolLM2-135M-Instruct:Q4_0"


@pytest.mark.parametrize(
    ("model", "draft", "expected"),
    [
        (None, None, Pair(TARGET, DRAFT)),
        ("smollm2", None, Pair(TARGET, DRAFT)),
        ("smollm2", "none", Pair(TARGET, None)),
        (None, "d.gguf", Pair(TARGET, "d.gguf")),
        ("t.gguf", None, Pair("t.gguf", None, takes_own_head=True)),
        ("t.gguf", "smollm2", Pair("t.gguf", DRAFT)),
    ],
)
def test_a_pair_brings_its_draft(model, draft, expected):
    assert choose_pair(model, draft) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("owner/repo", Repository("owner/repo", None)),
        ("owner/repo-1.5:q4_k_m", Repository("owner/repo-1.5", "Q4_K_M")),
        ("models/missing.gguf", Path("models/missing.gguf")),
        ("~/m.gguf", Path.home() / "m.gguf"),
        (Path("owner/repo"), Path("owner/repo")),
    ],
)
def test_a_name_is_a_path_or_a_repository(name, expected):
    assert parse_name(name) == expected


def test_an_unknown_name_lists_the_spellings():
    with pytest.raises(ModelError, match=r"owner/repo.*smollm2"):
        parse_name("llama9")


@pytest.mark.parametrize(
    ("quantization", "expected"),
    [
        ("Q4_K_M", ["m.q4_k_m.gguf"]),
        ("Q6_K", ["m-Q6_K.gguf"]),
        ("F16", []),
        ("Q8_0", ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"]),
        ("Q5_0", []),
    ],
)
def test_a_quantization_is_matched_whole(quantization, expected):
    files = [
        *("m.q4_k_m.gguf", "m-Q6_K_L.gguf", "m-Q6_K.gguf", "m-BF16.gguf", "mmproj-F16.gguf"),
        *("Q8_0/m-Q8_0-00002-of-00002.gguf", "Q8_0/m-Q8_0-00001-of-00002.gguf"),
        "m-Q5_0-00001-of-00002.gguf",
    ]
    assert choose_gguf(files, quantization) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hf.co/a/b:Q8_0", ("Q8_0", None, None)),
        ("https://huggingface.co/a/b/tree/main", (None, None, None)),
        ("huggingface.co/a/b/resolve/main/c/d%20e.gguf?download=true", (None, "c/d e.gguf", None)),
        ("https://huggingface.co/a/b/blob/c0de/d.gguf", (None, "d.gguf", "c0de")),
        ("a/b:c-Q8_0.gguf", (None, "c-Q8_0.gguf", None)),
    ],
)
def test_links_and_files(name, expected):
    assert parse_name(name) == Repository("a/b", *expected)


@pytest.mark.parametrize("head", ["mtp-m", "m-eagle3", "MTP/m", "m.DFlash", "m-MTP-head"])
def test_a_head_is_chosen_only_if_there_is_no_model(head):
    file = f"{head}-Q4_0.gguf"
    assert choose_gguf([file, "the-whole-model-Q4_0.gguf"], "Q4_0") == ["the-whole-model-Q4_0.gguf"]
    assert choose_gguf([file, "the-whole-model-Q8_0.gguf"], "Q4_0") == []
    assert choose_gguf([file], "Q4_0") == [file]
    assert choose_gguf(["mtp-m-Q4_0.gguf", "model-MTP-Q4_0.gguf"], "Q4_0") == [
        "model-MTP-Q4_0.gguf"
    ]


@pytest.mark.parametrize(
    ("offered", "expected"),
    [
        ("Q8_0 Q4_K_S Q4_0 Q2_K", "Q4_K_S"),
        ("F16 Q8_0 Q2_K", "Q8_0"),
        ("Q8_0 q5_k_m Q3_K_M", "q5_k_m"),
        ("F32 BF16 IQ1_S", "BF16"),
        ("model", "model"),
    ],
)
def test_the_nearest_quantization_stands_in_only_for_the_default(offered, expected):
    files = ["mmproj-Q4_0.gguf", *(f"m-{each}.gguf" for each in offered.split())]
    assert choose_in(files, Repository("a/b", None), or_nearest=True) == [f"m-{expected}.gguf"]
    assert choose_in(files, Repository("a/b", "Q4_K_M"), or_nearest=True) == []
