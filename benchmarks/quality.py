"""How far our logits and llama.cpp's lie from each other, and from the F16 model's."""

import os
from pathlib import Path

import click
import numpy as np
from filler import filler
from llama_cpp import Llama
from numpy.typing import NDArray
from scipy.special import log_softmax

from ssd_local._cli.options import fetch
from ssd_local._native import core

Logits = NDArray[np.float32]
PASSAGE_TOKENS = 256


@click.command(help=__doc__)
@click.argument("repository")
@click.argument("quantizations", nargs=-1, required=True)
@click.option("--passages", default=4, show_default=True, help=f"Of {PASSAGE_TOKENS} tokens each.")
@click.option("-t", "--threads", default=2, show_default=True)
def main(repository: str, quantizations: tuple[str, ...], passages: int, threads: int) -> None:
    unquantized = fetch(f"{repository}:F16")
    texts = tokenized_passages(unquantized, passages)

    def logits(path: Path, our_kernels: bool) -> Logits:
        model = load(path, threads, our_kernels)
        return np.concatenate([model.logits(text, batch=32) for text in texts])

    truth = logits(unquantized, False)
    click.echo("KL divergence in nats, and the share of top tokens that agree")
    click.echo(f"{'':8}{'ours, llama.cpp':>18}{'ours, F16':>18}{'llama.cpp, F16':>18}  excess KL")
    for quantization in quantizations:
        path = fetch(f"{repository}:{quantization}")
        ours, theirs = logits(path, True), logits(path, False)
        pairs = ((ours, theirs), (ours, truth), (theirs, truth))
        distances = [divergences(*pair) for pair in pairs]
        cells = "".join(
            f"{distance.mean():11.4f}{np.mean(a.argmax(1) == b.argmax(1)):7.1%}"
            for distance, (a, b) in zip(distances, pairs, strict=True)
        )
        excess = distances[1] - distances[2]
        margin = 2 * excess.std() / np.sqrt(len(excess))
        click.echo(f"{quantization:8}{cells}  {excess.mean():+.4f} ± {margin:.4f}")


def load(
    path: Path, threads: int, our_kernels: bool, tokens: int = 512, q8_cache: bool = False
) -> core.Model:
    context = core.ContextSettings(tokens, threads=threads, q8_cache=q8_cache)
    model, why_stock = core.load(core.WeightsSettings(os.fsencode(path)), context, our_kernels)
    if why_stock:
        raise click.ClickException(f"{path} runs on llama.cpp's kernels: {why_stock}")
    return model


def tokenized_passages(model: Path, count: int) -> list[list[int]]:
    vocabulary = Llama(str(model), vocab_only=True, verbose=False)
    starts = (4 * index * PASSAGE_TOKENS for index in range(count))
    return [vocabulary.tokenize(filler(model, PASSAGE_TOKENS, at).encode()) for at in starts]


def divergences(logits: Logits, reference: Logits) -> NDArray[np.float64]:
    ours, theirs = (log_softmax(x.astype(np.float64), axis=1) for x in (logits, reference))
    return np.asarray((np.exp(theirs) * (theirs - ours)).sum(axis=1))


if __name__ == "__main__":
    main()
