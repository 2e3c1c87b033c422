"""scikit-build-core, which here also needs the llama-cpp-python that the project depends on."""

from typing import Any

from building import LLAMA
from scikit_build_core import build


def __getattr__(hook: str) -> Any:
    original = getattr(build, hook)
    if hook not in ("get_requires_for_build_wheel", "get_requires_for_build_editable"):
        return original
    return lambda config_settings=None: [*original(config_settings), LLAMA]
