"""`ssd-local embed`."""

import json

import numpy as np
import pytest

from ssd_local import Embedder

from support import command


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_each_line_gets_its_vector(real_embedder, encoding):
    lines = ["Café à Orléans", "", *(f"Note {number}" for number in range(300))]
    given = "\r\n".join(lines).encode(encoding)
    printed = command.succeed("embed", "-m", real_embedder, stdin=given)
    rows = [json.loads(line) for line in printed.splitlines()]
    assert [row["index"] for row in rows] == [*range(len(lines))]
    with Embedder(real_embedder) as embedder:
        expected = embedder.embed(lines)
    assert (np.array([row["embedding"] for row in rows]) * expected).sum(axis=1).min() > 0.999


def test_it_answers_at_once_and_names_a_long_line_with_its_input_still_open(real_embedder):
    with command.start("embed", "-m", real_embedder, "--dimensions", 4) as process:
        try:
            for index, lines in enumerate([b"one\n", b"two\n" + b"long " * 600 + b"\n"]):
                process.stdin.write(lines)
                process.stdin.flush()
                row = json.loads(process.stdout.readline())
                assert (row["index"], len(row["embedding"])) == (index, 4)
            assert process.wait(60) == 1
            assert b"Error: Line 3 is longer than the 512 tokens" in process.stderr.read()
        finally:
            process.kill()
