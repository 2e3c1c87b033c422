"""The one request that every front end makes, and its translation for the extension."""

from contextlib import suppress
from typing import NamedTuple

from .._errors import PromptError, PromptTooLongError
from .._loading.loaded_model import LoadedModel
from .._native import core
from .._options import Chat, Sampling, Speculation
from .._options.speculation import MAX_BRANCHES, MAX_LOOKAHEAD, USUAL_ACCEPT_TOP_K
from .._text.prompt import EncodedPrompt, Prompt, TemplateOptions, is_token_ids
from .._text.reply import ReplyRules
from .callbacks import Callbacks

_WINDOWS = ("repeat_last_n", "count_last_n", "dry_penalty_last_n")
_USUAL_BREAKERS = ("\n", ":", '"', "*")  # These are llama.cpp's.


class Request(NamedTuple):
    prompt: Prompt
    sampling: Sampling
    speculation: Speculation
    chat: Chat = Chat()
    template_options: TemplateOptions | None = None
    only_reads: bool = False
    """The prompt is cached, and the reply has no token."""
    callbacks: Callbacks = Callbacks()


def room_after(prompt: list[int], model: LoadedModel) -> int:
    """Raises `PromptTooLongError` if there is none."""
    context = model.context
    if len(prompt) >= context:
        remedy = (
            "The model was trained for no more, so shorten the prompt."
            if context == model.trained_context
            else "Shorten the prompt, or raise ctx_size (--ctx-size)."
        )
        error = PromptTooLongError(
            f"The prompt has {len(prompt)} tokens, and the context holds {context} for "
            f"prompt and reply together. {remedy}"
        )
        error.tokens = len(prompt)
        raise error
    return context - len(prompt)


def _draft_prompt(request: Request, model: LoadedModel, target_tokens: int) -> core.DraftPrompt:
    """A draft with another vocabulary reads the prompt in its own template, if it can."""
    if (encoder := model.draft_encoder) is None or request.speculation.mode == "ar":
        return core.DraftPrompt([], 0)
    if not is_token_ids(request.prompt):
        with suppress(PromptError):
            own = encoder.encode(request.prompt, chat=request.chat).tokens
            return core.DraftPrompt(own, target_tokens)
    return core.DraftPrompt(encoder.encode("\n").tokens, 0)


def native_request(
    request: Request,
    encoded: EncodedPrompt,
    model: LoadedModel,
    rules: ReplyRules,
    wants_timeline: bool,
    mailbox: core.CallbackMailbox | None,
) -> core.Request:
    sampling, speculation = request.sampling, request.speculation
    room = room_after(encoded.tokens, model)
    prompt, pictures = encoded.text_and_pictures()
    threads = model.threads_for(speculation.mode)
    options = core.SpeculationOptions(
        mode=core.Mode.__members__[speculation.mode],
        lookahead=speculation.lookahead or MAX_LOOKAHEAD,
        tree_width=speculation.tree_width or MAX_LOOKAHEAD,
        branches=speculation.branches or MAX_BRANCHES,
        lookup=speculation.lookup,
        fan_out=core.FanOut.__members__[speculation.fan_out],
        fallback=core.Fallback.__members__[speculation.fallback],
        acceptance=core.Acceptance.__members__[speculation.acceptance],
        saguaro_c=speculation.saguaro_c,
        accept_top_k=speculation.accept_top_k or USUAL_ACCEPT_TOP_K,
    )
    layouts = [core.Layout(*layout) for layout in threads.layouts]
    return core.Request(
        prompt=prompt,
        max_tokens=0 if request.only_reads else min(sampling.max_tokens or room, room),
        stop=sampling.stop,
        speculation=options,
        threads=core.ThreadLayouts(layouts, threads.target_alone, threads.draft_reads_early),
        wants_timeline=wants_timeline,
        logprobs=sampling.logprobs,
        wants_logits=sampling.logits,
        draft_prompt=_draft_prompt(request, model, len(prompt)),
        grammar=rules.grammar(encoded, sampling, request.chat),
        spellings=rules.spellings(encoded, sampling, request.chat),
        markup=rules.markup(encoded, sampling, request.chat),
        callback=mailbox,
        pictures=pictures,
    )


def native_sampling(
    sampling: Sampling, seed: int, target: core.Model, budget: core.ThinkingBudget | None
) -> core.Sampling:
    vocabulary = target.vocabulary
    for token, _ in sampling.logit_bias:
        if token >= vocabulary.size:
            raise ValueError(
                f"logit_bias names token {token}, and this model's ids end at {vocabulary.size - 1}"
            )
    numbers = {name: value for name, value in sampling.items() if isinstance(value, int | float)}
    for name in _WINDOWS:
        if not 0 <= numbers[name] <= target.context:
            numbers[name] = target.context
    breakers = sampling.dry_sequence_breakers
    return core.Sampling(
        numbers=numbers,
        seed=seed,
        biases=sampling.logit_bias,
        dry_sequence_breakers=_USUAL_BREAKERS if breakers is None else breakers,
        thinking_budget=budget,
    )
