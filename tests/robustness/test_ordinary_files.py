"""Files as people really save them, through the command."""

import json

import pytest

from support.command import in_process

CLEAN = {
    "--attach": "ville;prix\nOrléans;3 €\n",
    "--file": "Où est\nla gare ?\n",
    "--json-schema": '{\n  "enum": ["thé", "café"]\n}\n',
    "--grammar": 'root ::= drink\ndrink ::= "thé" | "café"\n',
    "--chat-template": "{% for each in messages %}\né{{ each.content }}\n{% endfor %}\n",
    "--load": json.dumps([{"role": "user", "content": "Café"}], indent=1, ensure_ascii=False),
}
SAVINGS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big end first": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-le"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "blank lines": lambda text: f"{text}\n\n".encode(),
}


@pytest.fixture
def use(tiny_target, tmp_path, monkeypatch):
    monkeypatch.setenv("SSD_LOCAL_HOME", str(tmp_path))

    def use(flag, data):
        path = tmp_path / "mon café (2).txt"
        path.write_bytes(data)
        command = "chat" if flag == "--load" else "run"
        arguments = [command, "-m", tiny_target, "-n", 30, "--seed", 1, flag, path]
        return in_process(*arguments, stdin="Hello\n")

    return use


@pytest.mark.parametrize("flag", CLEAN)
def test_they_give_the_clean_files_result(use, flag):
    clean = use(flag, CLEAN[flag].encode())
    assert clean.exit_code == 0
    assert (
        use(flag, CLEAN[flag].replace("é", "e").replace("ù", "u").encode()).stdout != clean.stdout
    )
    for name, save in SAVINGS.items():
        if (flag, name) != ("--chat-template", "blank lines"):  # a template's lines are its output
            assert use(flag, save(CLEAN[flag])).stdout == clean.stdout, name


@pytest.mark.parametrize("flag", CLEAN)
def test_or_a_message_that_names_the_format(use, flag):
    done = use(flag, b"%PDF-1.4\n%%EOF\n")
    assert done.exit_code == 1
    assert "mon café (2).txt is a PDF" in done.stderr
