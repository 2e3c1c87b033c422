import pytest

from ssd_local import PromptError
from ssd_local._bench.prompts import read_tasks
from ssd_local._text.files import decode_text

TEXT = "Café ☕\n\n  second line\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_marks_and_line_endings_make_no_difference(encoding, newline):
    assert decode_text(("\ufeff" + TEXT.replace("\n", newline)).encode(encoding), "f") == TEXT


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("one\nCafé".encode("cp1252"), "line 2.*Windows-1252"),
        ("Cafe".encode("utf-16-le"), "UTF-16 without"),
    ],
)
def test_other_encodings_are_named(data, message):
    with pytest.raises(PromptError, match=message):
        decode_text(data, "f")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.jsonl", '{"id": 1, "prompt": "one"}\n\n { "prompt": "two\u2028too" } '),
        ("p.txt", '{"prompt": "one"}\n{"prompt": "two\u2028too"}\n'),
        ("p.txt", "\none\r\n\r\ntwo\u2028too"),
    ],
)
def test_a_prompt_file_is_json_lines_or_plain_text(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert [task.prompt for task in read_tasks(tmp_path / name)] == ["one", "two\u2028too"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "no prompt"),
        ('{"prompt": "one"}\n{"prompt": "two', "Line 2.*not valid JSON"),
        ('{"question": "one"}', "Line 1.*'prompt'"),
        ('{"prompt": 1}', "Line 1.*'prompt'"),
    ],
)
def test_a_bad_prompt_file_names_the_line(tmp_path, content, message):
    (tmp_path / "p.jsonl").write_text(content)
    with pytest.raises(PromptError, match=message):
        read_tasks(tmp_path / "p.jsonl")
