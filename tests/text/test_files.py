import gzip
import io
import random
import zipfile

import pytest

from ssd_local import PromptError
from ssd_local._bench.prompts import read_tasks
from ssd_local._text.files import decode_text

TEXT = "Café ☕\n\n  second line\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_marks_and_line_endings_make_no_difference(encoding, newline):
    assert decode_text(("\ufeff" + TEXT.replace("\n", newline)).encode(encoding), "f") == TEXT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        *("", "é", "£5", "°C", "1+AOk-", "BMW", "naïve,café\n", "item,price\ntea,£3\n"),
        "name;price\nCafé;3,50 €\nMüsli;2 €\n“José”;20 µm\n",
        pytest.param("plain\n" * 50_000 + "crème\n", id="a late accent"),
    ],
)
def test_short_texts_are_read_rightly_and_only_a_guess_is_mentioned(text, encoding, caplog):
    assert decode_text(text.encode(encoding), "f") == text
    assert ("Windows-1252" in caplog.text) == (encoding == "cp1252" and not text.isascii())


def test_utf_8_is_never_taken_for_something_else():
    chance = random.Random(1)
    ranges = [(0x0E, 0x7F), (0x20, 0x7F), (0x80, 0x800), (0x800, 0xD800), (0x10000, 0x20000)]
    texts = ["\x1b[31mrouge é\x1b[0m", '<meta charset="windows-1252">é']
    for length in [*range(1, 20)] * 20:
        texts.append("".join(chr(chance.randrange(*chance.choice(ranges))) for _ in range(length)))
    assert [text for text in texts if decode_text(text.encode(), "f") != text] == []


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp932", "名前,値段\nお茶,三百円\n"),
        ("cp1251", "name,city\nИван,Москва\n"),  # noqa: RUF001
        ("cp1250", "imię;miasto\nMichał;Łódź\nMałgorzata;Kraków\nPaweł;Gdańsk\n"),
    ],
)
def test_other_code_pages_are_read(encoding, text):
    assert decode_text(text.encode(encoding), "f") == text


def zipped(*names):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "<a/>")
    return data.getvalue()


NOT_TEXT = {
    "a PDF": b"%PDF-1.4\n1 0 obj\n<< /Type /Catalog >>\nendobj\n%%EOF\n",
    "a Word document": zipped("[Content_Types].xml", "_rels/.rels", "word/document.xml"),
    "an Excel workbook": zipped("[Content_Types].xml", "_rels/.rels", "xl/workbook.xml"),
    "application/zip": zipped("notes.txt"),
    "application/gzip": gzip.compress(b"notes", mtime=1_700_000_000),
    "image/png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    "binary": bytes(range(256)),
    "binary, or UTF-16 without": "Cafe".encode("utf-16-le"),
}


@pytest.mark.parametrize("named", NOT_TEXT)
def test_what_is_not_text_is_named(named):
    with pytest.raises(PromptError, match=f"f is {named}"):
        decode_text(NOT_TEXT[named], "f")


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
