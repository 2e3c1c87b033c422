"""The context that is chosen when none is asked for."""

import psutil
import pytest

from ssd_local import Engine, ModelError, PromptError
from ssd_local._cores import Cores
from ssd_local._devices import hardware
from ssd_local._devices.machine import Device, Machine
from ssd_local._loading.fit import best_fit
from ssd_local._models.header import Header
from ssd_local._options import Loading

from support import tiny

MB = 2**20
TRAINED = 2**18


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its whole cache takes 512 MB."""
    path = tmp_path_factory.mktemp("context") / "model.gguf"
    return tiny.write_model(path, layers=8, trained_context=TRAINED)


@pytest.mark.parametrize("kernels", ["auto", "stock"])
def test_it_is_the_trained_length_and_only_what_is_used_takes_memory(model, kernels, caplog):
    before = psutil.Process().memory_info().rss
    with Engine(model, kernels=kernels) as engine:
        assert engine.generate("Hello", max_tokens=3).tokens
        assert engine.ctx_size == TRAINED
        assert psutil.Process().memory_info().rss - before < 128 * MB
    assert not caplog.messages


def test_where_memory_sets_the_limit_that_is_said_once(model, monkeypatch, caplog):
    monkeypatch.setattr(hardware, "free_ram", lambda _: 200 * MB)
    with Engine(model) as engine:
        assert 40_000 < engine.ctx_size < 80_000
        engine.generate("Hello", max_tokens=1)
        with pytest.raises(PromptError, match="raise ctx_size"):
            engine.generate([1] * 80_000)
        (warning,) = caplog.messages
        assert f"{engine.ctx_size} tokens, because memory has no room for all {TRAINED}" in warning
    with pytest.raises(ModelError, match="does not fit"):
        Engine(model, ctx_size=TRAINED)


def test_a_longer_context_never_takes_a_layer_off_the_gpu(model):
    def fit(free):
        gpu = Device("CUDA0", "a GPU", (512 + free) * MB, 2**40)
        found = best_fit(Machine(Cores(2, 2), 2**40, (gpu,)), Header(model), [], Loading())
        return found.context, found.candidates[0].target.cpu_layers

    assert fit(8000) == (TRAINED, 0)
    context, cpu_layers = fit(200)
    assert (4096 < context < 80_000, cpu_layers) == (True, 0)


def test_a_table_of_positions_bounds_the_context_whatever_the_rotation(tmp_path):
    def add_table(put):
        put("position_embd.weight", (512, 128), 1)

    options = Loading().updated({"ctx_size": 2048, "rope": {"rope_freq_scale": 0.5}})
    machine = Machine(Cores(2, 2), 2**32)
    for tensors, context in ((None, 2048), (add_table, 512)):
        header = Header(tiny.write_model(tmp_path / "model.gguf", add_tensors=tensors))
        assert best_fit(machine, header, [], options).context == context
