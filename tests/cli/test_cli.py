import dataclasses
import json
import re
import signal

import pytest

from ssd_local import Stats

from support.command import allow_interrupts, fail, run, start, succeed


@pytest.fixture
def models(tiny_target, tiny_draft):
    return ["-m", tiny_target, "-d", tiny_draft]


def test_the_default_pair_answers(real_target, real_draft):
    done = run("run", "What is the capital of France?", "--temp", 0)
    assert (done.returncode, done.stdout) == (0, "The capital of France is Paris.\n")
    assert "of draft tokens kept" in done.stderr
    assert re.search(r"Mode auto: target on .*CPU thread.*; draft on .*CPU thread", done.stderr)
    assert succeed("pull", "smollm2").splitlines() == [str(real_draft), str(real_target)]


def test_json_is_the_python_result(engine, models):
    flags = "--seed 5 -n 30 --temp 1.2 --top-k 9 --top-p 0.9 --min-p 0 --repeat-penalty 1.1"
    printed = json.loads(succeed("run", "Hi", *models, "-s", "Shh", *flags.split(), "--json"))
    expected = engine.generate(
        [{"role": "system", "content": "Shh"}, {"role": "user", "content": "Hi"}],
        seed=5,
        max_tokens=30,
        temperature=1.2,
        top_k=9,
        top_p=0.9,
        min_p=0,
        repeat_penalty=1.1,
    )
    assert list(printed.pop("stats")) == [field.name for field in dataclasses.fields(Stats)]
    assert printed == {
        "text": expected.text,
        "tokens": expected.tokens,
        "finish_reason": "length",
        "seed": 5,
    }


def test_the_prompt_comes_from_an_argument_a_file_or_a_pipe(engine, models, tmp_path):
    flags = [*models, "--seed", 1, "-n", 20]
    chat, raw = (
        engine.generate(prompt, seed=1, max_tokens=20).text + "\n"
        for prompt in ([{"role": "user", "content": "é\nb"}], "é\nb\n")
    )
    (tmp_path / "prompt.txt").write_bytes("é\r\nb\r\n".encode("utf-16"))
    assert succeed("run", "é\nb", *flags) == chat
    assert succeed("run", "-f", tmp_path / "prompt.txt", *flags) == chat
    assert succeed("run", *flags, stdin="é\nb\n".encode()) == chat
    assert succeed("run", "--raw", *flags, stdin="é\nb\n".encode()) == raw


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["Hi", "-m", "missing.gguf"], 1, "missing.gguf does not exist"),
        (["-f", "missing.txt"], 1, "missing.txt cannot be read"),
        (["x" * 99, "--raw", "-c", 64], 1, "99 tokens, and the context holds 64"),
        (["Hi", "--top-p", 2], 2, "top_p must be a number from 0 to 1"),
        (["Hi", "--mode", "ssd", "-d", "none"], 2, "needs a draft"),
        (["Hi", "--device", "TPU0"], 1, "no device TPU0"),
        (["Hi", "--raw", "-s", "Shh"], 2, "system message"),
        (["Hi", "-f", "prompt.txt"], 2, "two prompts"),
        (["caf\udce9"], 2, "encoding"),
        (["Hi", "--fast"], 2, "--fast"),
        ([], 2, "no prompt"),
    ],
)
def test_a_mistake_gives_one_message(models, arguments, status, message):
    given = zip(models[::2], models[1::2], strict=True)
    others = [word for flag, value in given if flag not in arguments for word in (flag, value)]
    assert message in fail(status, "run", *others, *arguments)


@pytest.mark.parametrize("status", [130, 141])
def test_ctrl_c_and_a_closed_pipe_end_the_reply_quietly(long_target, tiny_draft, status):
    arguments = ["run", "Hi", "-m", long_target, "-d", tiny_draft, "-c", 100_000]
    with start(*arguments, preexec_fn=allow_interrupts) as process:
        process.stdin.close()
        assert process.stdout.read(1)
        if status == 130:
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
        assert process.wait(60) == status
        assert b"Error" not in process.stderr.read()


def test_another_llama_cpp_python_is_explained(models, tmp_path):
    (tmp_path / "llama_cpp.py").write_text("__version__ = '0.2.0'")
    env = {"PYTHONPATH": str(tmp_path)}
    assert "0.2.0 is installed. Run: pip install" in fail(1, "run", "Hi", *models, env=env)
    assert "bench" in succeed("--help", env=env)
