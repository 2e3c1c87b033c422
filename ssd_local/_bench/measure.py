"""Runs the settings in turns, so that a machine's changes of pace fall on all alike."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from tqdm import tqdm

from .._engine import Engine
from .._models import Pair
from .._options import Loading, Sampling
from .._result import Result
from .settings import Setting


def measure(
    pair: Pair,
    loading: Loading,
    settings: Sequence[Setting],
    sampling: Sampling,
    prompts: Sequence[str],
    repeats: int,
) -> dict[Setting, list[Result]]:
    """Each setting's results, in the same order of prompts."""
    runs: dict[Setting, list[Result]] = {setting: [] for setting in settings}
    with ExitStack() as stack:
        engines = {}
        for kernels in dict.fromkeys(setting.kernels for setting in settings):
            drafts = any(s.kernels == kernels and s.speculation.mode != "ar" for s in settings)
            options = vars(replace(loading, kernels=kernels))
            engine = Engine(pair.model, pair.draft if drafts else None, **options)
            engines[kernels] = stack.enter_context(engine)

        def run(setting: Setting, prompt: str, sampling: Sampling) -> Result:
            engine = engines[setting.kernels]
            engine.reset()
            messages = [{"role": "user", "content": prompt}]
            return engine.generate(messages, **vars(setting.speculation), **vars(sampling))

        for setting in settings:  # the first pass pays for page faults
            run(setting, "Hello", replace(sampling, max_tokens=4))
        total = len(prompts) * repeats * len(settings)
        with tqdm(desc="measuring", total=total, unit="reply", leave=False) as bar:
            for turn, prompt in enumerate([*prompts] * repeats):
                first = turn % len(settings)
                for setting in [*settings[first:], *settings[:first]]:
                    runs[setting].append(run(setting, prompt, sampling))
                    bar.update()
    return runs
