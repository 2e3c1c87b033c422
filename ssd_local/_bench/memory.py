"""Peak memory during a reply, from a process that loads only what one setting needs."""

import multiprocessing
import re
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from pathlib import Path

from .._devices.hardware import Hardware
from .._models import ModelName
from .._options import Sampling
from .engines import Engines
from .settings import Setting

_STATUS = Path("/proc/self/status")
_RESET_PEAK = "5"


def peak_bytes(model: ModelName, setting: Setting, prompt: str, sampling: Sampling) -> int | None:
    """None where the system does not tell."""
    if not _STATUS.exists():
        return None
    # Ctrl-C ends the process at once, with no traceback of its own.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_DFL)
    ) as process:
        try:
            return process.submit(_reply_and_look, model, setting, prompt, sampling).result()
        except BrokenProcessPool:
            return None


def _reply_and_look(
    model: ModelName, setting: Setting, prompt: str, sampling: Sampling
) -> int | None:
    loading = setting.loading.replace(device="cpu", draft_device="cpu", rpc="")
    drafts = [] if setting.draft is None else [setting.draft]
    engines = Engines(Hardware(loading.device_requests(bool(drafts))), model, drafts, loading)
    engines.reply(setting, "Hello", sampling.replace(max_tokens=1))
    # Loading touches the whole KV cache for a moment, which would hide what the settings need.
    with suppress(OSError):
        _STATUS.with_name("clear_refs").write_text(_RESET_PEAK)
    engines.reply(setting, prompt, sampling)
    found = re.search(rb"VmHWM:\s*(\d+) kB", _STATUS.read_bytes())
    return None if found is None else 1024 * int(found[1])
