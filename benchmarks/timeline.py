"""Draws the README's timeline: the target on one thread, and the 360M draft on another."""

from pathlib import Path

import click


@click.command(help=__doc__)
@click.argument("svg", type=click.Path(dir_okay=False, path_type=Path))
def main(svg: Path) -> None:
    from ssd_local._bench.engines import Engines
    from ssd_local._bench.measure import Bench
    from ssd_local._bench.prompts import BUILT_IN
    from ssd_local._bench.studies import Studies
    from ssd_local._devices.hardware import Hardware
    from ssd_local._models import choose_pair
    from ssd_local._options import Loading, Sampling

    draft = "HuggingFaceTB/SmolLM2-360M-Instruct"
    engines = Engines(Hardware([]), choose_pair(None, None).model, [draft], Loading())
    studies = Studies(
        Bench(engines, Loading(), simulated=None),
        draft,
        {"threads": [1], "draft_threads": [1]},
        BUILT_IN,
        Sampling(max_tokens=96, temperature=0),
    )
    svg.write_text(studies.timeline().svg, "utf-8")


if __name__ == "__main__":
    main()
