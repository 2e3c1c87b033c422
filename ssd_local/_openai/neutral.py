"""The fields that clients send for other servers or libraries, and that we can do without."""

# These have no bearing on the reply. There is one model, whatever name a request gives.
_BOOKKEEPING = {
    *("model", "user", "metadata", "client_metadata", "safety_identifier", "user_profile_id"),
    *("service_tier", "speed", "inference_geo", "storage_routing", "access_programs"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "prediction"),
    *("cache_control", "cache_prompt", "diagnostics", "keep_alive", "id_slot", "stream_options"),
    "store",  # In a chat it only feeds OpenAI's dashboard.
    "verbosity",  # It is a hint, which no chat template reads.
    "context_management",  # It allows old turns to be cut, and we cut none.
}
# Each of these only tunes a sampler that has to be off.
_IDLE = {"mirostat_tau", "mirostat_eta", "dynatemp_exponent"}
# These are not supported, and are accepted only with a value at which they change nothing.
_OFF: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(("functions", "logits_processor", "stopping_criteria"), ()),
    "function_call": ("none", "auto"),
    "suffix": ("",),
    "modalities": (["text"],),
    **dict.fromkeys(("mirostat", "mirostat_mode", "dynatemp_range"), (0,)),
    **dict.fromkeys(("top_a", "min_keep", "min_tokens", "n_keep", "n_probs"), (0,)),
    **dict.fromkeys(("n", "best_of", "length_penalty", "tfs", "tfs_z"), (1,)),
    **dict.fromkeys(("ignore_eos", "use_beam_search", "echo", "background"), (False,)),
    **dict.fromkeys(("timings_per_token", "return_progress", "post_sampling_probs"), (False,)),
    "top_n_sigma": (-1, 0),
    "skip_special_tokens": (True,),
}


UNSUPPORTED = frozenset(_OFF)


def require_neutral(name: str, value: object) -> None:
    if not (name in _BOOKKEEPING or name in _IDLE or value in (*_OFF.get(name, ()), [], {})):
        raise ValueError(f"{name} is not supported; leave it out")
