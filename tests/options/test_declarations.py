"""One declaration is all that an option needs, outside its sampler."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ssd_local
from ssd_local._options import Chat, Loading, Sampling, Speculation
from ssd_local._options.keywords import DECLARED, CallOptions, ChatOptions, EngineOptions

from support import command

NEW_OPTION = """class Sampling(Options):
    heat: Share = option(0.25, "How hot.")
"""
USE_IT = """
import sys
from ssd_local._native import core as extension
for name in [name for name in sys.modules if name.startswith("ssd_local")]:
    del sys.modules[name]
sys.meta_path[:] = [finder for finder in sys.meta_path if "ssd_local" not in repr(finder)]
sys.path.insert(0, sys.argv[1])
sys.modules["ssd_local._core"] = extension

from ssd_local import Engine
from ssd_local._cli import main
from ssd_local._server.protocols.completions import parse_completion
from ssd_local._server.requests import Served
real = extension.Sampling
extension.Sampling = lambda **given: print(given["numbers"]["heat"]) or real(**given)
engine = Engine(sys.argv[2])
engine.generate("Hi", max_tokens=1)
request = parse_completion({"prompt": "Hi", "heat": 0.5}, Served("", engine._generator, {}, 1))
engine._generator.start(*request.choices).read_to_end()
try:
    engine.generate("Hi", heat=2)
except ValueError as error:
    print(error)
main(["run", "Hi", "-m", sys.argv[2], "-n", "1", "--heat", "0.75"])
"""


def test_a_new_sampling_option_gets_its_check_flag_and_field(tiny_target, tmp_path):
    package = shutil.copytree(Path(ssd_local.__file__).parent, tmp_path / "ssd_local")
    shutil.copy(Path(__file__).parents[2] / "models" / "catalogue.toml", package)
    file = package / "_options" / "sampling.py"
    file.write_text(file.read_text().replace(NEW_OPTION.partition("\n")[0], NEW_OPTION))
    done = command.python(USE_IT, tmp_path, tiny_target)
    refusal = "heat must be a number from 0 to 1, not 2"
    assert done.stdout.splitlines()[:4] == ["0.25", "0.5", refusal, "0.75"], done.stderr


def test_every_default_passes_its_own_check_and_no_name_is_in_two_groups():
    groups = (Loading, Speculation, Sampling, Chat)
    assert [group(**group()).changed() for group in groups] == [{}] * len(groups)
    assert len(DECLARED) == sum(len(group.declared) for group in groups)


def test_every_option_is_a_keyword_of_the_calls_that_take_it():
    assert {*EngineOptions.__annotations__} == {*Loading(), *Speculation()}
    assert {*CallOptions.__annotations__} == {*Sampling(), *Chat(), *Speculation()}
    assert {*ChatOptions.__annotations__} == {*Chat()}


@pytest.mark.slow
def test_the_type_checker_knows_every_keyword(tmp_path):
    pytest.importorskip("mypy")
    of_a_reply = (*Sampling(), *Chat())
    lines = [
        "from ssd_local import Engine",
        f"engine = Engine({', '.join(f'{name}=None' for name in (*Loading(), *Speculation()))})",
        f"engine.generate('', {', '.join(f'{name}=None' for name in of_a_reply)}, mode='sd')",
        "Engine(ctx_sise=9)",
        "engine.generate('', temperature='hot')",
        "engine.stream('', mode='fast')",
        "engine.astream('', ctx_size=9)",
        "from ssd_local._options import Sampling",
        "Sampling().temprature",
        "Sampling().temperature.upper()",
    ]
    (tmp_path / "program.py").write_text("\n".join(lines))
    done = subprocess.run(
        [sys.executable, "-m", "mypy", tmp_path / "program.py", "--follow-imports=silent"],
        cwd=Path(ssd_local.__file__).parents[1],
        capture_output=True,
        text=True,
    )
    wrong = {int(line.split(":")[1]) for line in done.stdout.splitlines() if ": error: " in line}
    assert wrong == {4, 5, 6, 7, 9, 10}, done.stdout
