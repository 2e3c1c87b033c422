"""Prometheus's metrics for each model, under llama-server's names where it has them."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.responses import Response

from .._result import Result
from .pool import Pool, Slot

# A name that ends in `_total` is a counter's.
_HELP = {
    "llamacpp:prompt_tokens_total": "Tokens of prompts that were read, and not reused.",
    "llamacpp:prompt_seconds_total": "Time until the first token of each reply.",
    "llamacpp:prompt_tokens_seconds": "The first of those two over the second.",
    "llamacpp:tokens_predicted_total": "Tokens written.",
    "llamacpp:tokens_predicted_seconds_total": "Time after the first token of each reply.",
    "llamacpp:predicted_tokens_seconds": "The first of those two over the second.",
    "llamacpp:requests_processing": "Replies that are being made.",
    "llamacpp:requests_deferred": "Replies that wait for their turn, or for their model to load.",
    "llamacpp:n_tokens_max": "The most tokens that a prompt and its reply have had.",
    "llamacpp:spec_decode_num_draft_tokens_total": "Tokens proposed.",
    "llamacpp:spec_decode_num_accepted_tokens_total": "Proposed tokens that were kept.",
    "ssd_local_cached_prompt_tokens_total": "Tokens of prompts that were reused.",
    "ssd_local_rounds_total": "Passes after the prompt, counted for each reply in them.",
    "ssd_local_cache_hits_total": "Rounds of ssd whose outcome was prepared.",
    "ssd_local_cache_misses_total": "Rounds of ssd whose outcome was not prepared.",
    "ssd_local_model_loaded": "One while the model is loaded.",
    "ssd_local_model_loads_total": "Times that it was loaded.",
    "ssd_local_model_load_failures_total": "Times that it failed to load.",
}


class Metrics(Collector):
    """A reply counts once it has ended. Only the event loop may call this."""

    def __init__(self, pool: Pool, requests: Callable[[Slot], tuple[int, int]]) -> None:
        """`requests` says how many of a model's are running, and how many wait."""
        self._totals = {slot: defaultdict[str, float](float) for slot in pool.slots.values()}
        self._requests = requests

    def add(self, slot: Slot, result: Result) -> None:
        stats = result.stats
        if result.finish_reason == "cancelled" and not result.tokens:
            return  # How much of its prompt was read is not known.
        read, written = stats.prompt_tokens - stats.cached_prompt_tokens, stats.generated_tokens
        totals = self._totals[slot]
        for name, more in {
            "llamacpp:prompt_tokens_total": read,
            "llamacpp:prompt_seconds_total": stats.first_token_seconds,
            "llamacpp:tokens_predicted_total": written,
            "llamacpp:tokens_predicted_seconds_total": _ratio(written - 1, stats.tokens_per_second),
            "llamacpp:spec_decode_num_draft_tokens_total": stats.drafted_tokens,
            "llamacpp:spec_decode_num_accepted_tokens_total": stats.accepted_tokens,
            "ssd_local_cached_prompt_tokens_total": stats.cached_prompt_tokens,
            "ssd_local_rounds_total": stats.rounds,
            "ssd_local_cache_hits_total": stats.cache_hits,
            "ssd_local_cache_misses_total": stats.cache_misses,
        }.items():
            totals[name] += more
        longest = "llamacpp:n_tokens_max"
        totals[longest] = max(totals[longest], stats.prompt_tokens + written)

    def collect(self) -> Iterator[Metric]:
        values = {slot.model.id: self._values_of(slot) for slot in self._totals}
        for name, help in _HELP.items():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(name, help, labels=["model"])
            for id, own in values.items():
                family.add_metric([id], own.get(name, 0))
            yield family

    def response(self) -> Response:
        return Response(generate_latest(self), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def _values_of(self, slot: Slot) -> dict[str, float]:
        totals, (running, waiting) = self._totals[slot], self._requests(slot)
        return {
            "llamacpp:prompt_tokens_seconds": _ratio(
                totals["llamacpp:prompt_tokens_total"], totals["llamacpp:prompt_seconds_total"]
            ),
            "llamacpp:predicted_tokens_seconds": _ratio(
                totals["llamacpp:tokens_predicted_total"],
                totals["llamacpp:tokens_predicted_seconds_total"],
            ),
            "llamacpp:requests_processing": running,
            "llamacpp:requests_deferred": waiting,
            "ssd_local_model_loaded": slot.loaded is not None,
            "ssd_local_model_loads_total": slot.loads,
            "ssd_local_model_load_failures_total": slot.failures,
            **totals,
        }


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else 0
