import dataclasses
import json
import os
from pathlib import Path
from typing import Any

import click

from .._bench.prompts import BUILT_IN, read_tasks
from .._bench.settings import Setting, Sweeps, list_settings, plain_setting
from .._bench.simulation import DEFAULT_ROW_MS, SimulatedCosts
from .._loading.setup import check_setup
from .._options import Loading, Sampling, Speculation
from .._terminal.output import write
from .bench_files import bench_files, fetch_contenders, save_report
from .flags import LOADING, MODELS, PLACEMENT, REPEATS, THREAD_OPTIONS, flags_for, with_flags
from .help import ManyFlags
from .options import as_usage_error, fetch, read_sampling

_SAMPLING = Sampling(max_tokens=96, temperature=0, seed=1)


@click.command(
    cls=ManyFlags,
    short_help="Compare settings, or model files, on this machine.",
    epilog="Example: ssd-local bench -m model.gguf -d draft.gguf",
)
@click.option(
    "-f",
    "--file",
    type=click.Path(path_type=Path),
    help="Prompts: JSON Lines with 'prompt' and perhaps 'category', or plain text with one a line. "
    " [default: a few built in]",
)
@REPEATS
@click.option(
    "--baseline",
    type=click.Choice(["stock", "ar", "sd"]),
    help="What speed-ups are over: plain decoding on llama.cpp's kernels, or the fastest setting "
    "of a mode.  [default: stock; ar when simulating, or if the target is offloaded]",
)
@click.option(
    "--simulate-target-ms",
    "simulated_ms",
    type=float,
    help="Replay the target's tokens at this time for a pass of one, as if it ran on another "
    "device.",
)
@click.option(
    "--simulate-curve",
    "curve",
    metavar="TOKENS:TIME,...",
    help="How that time grows with the tokens in a pass.  [default: as for an 8B model on an RTX "
    "3090]",
)
@click.option(
    "--simulate-row-ms",
    "row_ms",
    type=float,
    help=f"What each further row of logits adds.  [default: {DEFAULT_ROW_MS}]",
)
@click.option(
    "--report",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write an HTML file with plots, which take a few more runs.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one JSON object.")
@click.option("-d", "--draft", "drafts", multiple=True, help="A draft, or 'none'. Repeatable.")
@with_flags(
    MODELS,
    *LOADING,
    *PLACEMENT,
    *flags_for(Loading(), THREAD_OPTIONS, as_lists=True),
    *flags_for(Speculation(), as_lists=True),
    *flags_for(_SAMPLING),
)
def bench(
    file: Path | None,
    repeats: int,
    baseline: str | None,
    simulated_ms: float | None,
    curve: str | None,
    row_ms: float | None,
    report: Path | None,
    as_json: bool,
    models: tuple[str, ...],
    drafts: tuple[str, ...],
    **options: Any,
) -> None:
    """Compare modes, drafts and settings on this machine, and recommend one.

    Every combination of the values listed is a setting. The settings take turns on each prompt,
    and nothing is cached or learnt from one reply to the next.

    With several -m it compares those files instead, in one setting, and says which to keep.
    """
    sweeps = {name: options.pop(name) for name in list(options) if isinstance(options[name], list)}
    if report is not None and not os.access(report.parent, os.W_OK | os.X_OK):
        raise click.UsageError(f"{report.parent} is not a folder to write in; change --report")
    if len(models) > 1:
        if any(each is not None for each in (baseline, simulated_ms, curve, row_ms)):
            raise click.UsageError("--baseline and the simulation compare settings; give one -m")
        sampling = read_sampling(_SAMPLING, options)
        tasks = BUILT_IN if file is None else read_tasks(file)
        with as_usage_error():
            contenders = fetch_contenders(models, drafts, sweeps, Loading().updated(options))
        bench_files(contenders, tasks, sampling, repeats, as_json, report)
        return

    model, asked_baseline = models[0] if models else None, baseline
    baseline = baseline or ("stock" if simulated_ms is None else "ar")
    with as_usage_error():
        pairs = [check_setup(model, draft, {}).pair for draft in drafts or [None]]
        sweeps = {"draft": [pair.draft for pair in pairs], **sweeps}
        loading = Loading().updated(options)
        sampling = read_sampling(_SAMPLING, options)
        settings, _ = _with_baseline(loading, sweeps, baseline)
        used_drafts = list(dict.fromkeys(s.draft for s in settings if s.draft is not None))
        requests = loading.device_requests(bool(used_drafts))
        simulated = _simulated_costs(simulated_ms, curve=curve, row_ms=row_ms)
    if simulated is not None:
        _check_simulation(sweeps, baseline)
    tasks = BUILT_IN if file is None else read_tasks(file)

    from .._bench.comparison import compare
    from .._bench.engines import Engines
    from .._bench.measure import Bench
    from .._bench.table import as_text
    from .._devices.hardware import Hardware

    hardware = click.get_current_context().with_resource(Hardware(requests, loading.workers))
    for name in (pairs[0].model, *used_drafts):
        fetch(name)
    engines = Engines(hardware, pairs[0].model, used_drafts, loading)
    if engines.placement.target.offloads:  # A second copy, on other kernels, might not fit.
        baseline = asked_baseline or "ar"
    if hardware.machine.devices and (split := engines.placement.draft):
        # Otherwise the recommended mode might move the draft.
        names = ",".join(device.name for device, _ in split.offloads)
        loading = loading.replace(draft_device=names or "cpu")
    settings, baselines = _with_baseline(loading, sweeps, baseline)
    running = Bench(engines, loading, simulated)
    comparison = compare(running, settings, baselines, tasks, sampling, repeats)
    text = json.dumps(dataclasses.asdict(comparison)) if as_json else as_text(comparison)
    write(text + "\n")

    if report is not None:
        from .._bench.report import as_html
        from .._bench.studies import Studies

        studies = [Studies(running, draft, sweeps, tasks, sampling) for draft in used_drafts[:1]]
        pictures = [picture for study in studies for picture in study.pictures()]
        save_report(report, as_html(running.model, comparison, pictures))


def _with_baseline(
    loading: Loading, sweeps: Sweeps, baseline: str
) -> tuple[list[Setting], list[Setting]]:
    """Returns all the settings, and those of them that may be the baseline."""
    if baseline == "stock" and loading.kernels != "stock":
        threads = max(sweeps.get("threads", [0])) or None
        settings = list_settings(loading, sweeps)
        stock = loading.replace(kernels="stock", threads=threads)
        first = plain_setting(stock, "ar, stock kernels")
        return [first, *settings], [first]
    mode = "ar" if baseline == "stock" else baseline
    modes = sweeps.get("mode") or [s.speculation.mode for s in list_settings(loading, sweeps)]
    settings = list_settings(loading, {**sweeps, "mode": list(dict.fromkeys([mode, *modes]))})
    return settings, [setting for setting in settings if setting.speculation.mode == mode]


def _simulated_costs(pass_ms: float | None, **details: Any) -> SimulatedCosts | None:
    given = {name: value for name, value in details.items() if value is not None}
    if pass_ms is None and given:
        raise ValueError("--simulate-curve and --simulate-row-ms need --simulate-target-ms; add it")
    return None if pass_ms is None else SimulatedCosts(pass_ms, **given)


def _check_simulation(sweeps: Sweeps, baseline: str) -> None:
    if baseline == "stock" or "threads" in sweeps:
        raise click.UsageError(
            "a simulated target has no kernels and no threads; leave out --baseline stock and -t"
        )
    if set(sweeps.get("acceptance", [])) - {"coupled"}:
        raise click.UsageError(
            "only --acceptance coupled can be simulated, because the others' tokens depend on "
            "timing and cannot be recorded"
        )
