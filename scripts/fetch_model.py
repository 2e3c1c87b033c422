"""For install.py: fetches and converts a model while ssd-local is still being compiled.

It prints its progress, and waits for the end of its input before it quantizes.
"""

import importlib
import sys
import sysconfig
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import ssd_local
from ssd_local._models import locate


def report(progress: ssd_local.Progress) -> None:
    stage = {"download": "Fetching", "convert": "Converting", "quantize": "Quantizing"}
    percent = 100 * progress.done // progress.total
    print(f"{stage[progress.stage]} {progress.name.split('/')[1]}\t{percent}", flush=True)
    if progress.stage == "convert" and progress.done == progress.total:
        sys.stdin.read()
        # The checkout has the Python code, and the extension is now among the installed packages.
        ssd_local.__path__.append(str(Path(sysconfig.get_path("platlib"), "ssd_local")))
        importlib.invalidate_caches()


if __name__ == "__main__":
    try:
        locate(sys.argv[1], report)
    except ssd_local.Error as error:
        sys.exit(f"{error}\nssd-local is installed, and fetches the model when it is first used.")
