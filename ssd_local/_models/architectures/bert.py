"""BERT and XLM-RoBERTa, as embedders or rerankers."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import gguf

from ..checkpoint import Checkpoint, Tensor, UnsupportedError, read_optional_json
from ..encoder_tokenizers import tokenizer_in
from .base import Architecture, Description

_MODULES, _POOLING = "modules.json", "1_Pooling/config.json"
_POOLINGS = {
    "mean": gguf.PoolingType.MEAN,
    "cls": gguf.PoolingType.CLS,
    "lasttoken": gguf.PoolingType.LAST,
}
_OLDER_POOLING_NAMES = {"mean_tokens": "mean", "cls_token": "cls"}
_UNUSED = re.compile(r"cls\.|lm_head\.")
_SCORING = {
    "pooler.dense": "cls",
    "classifier.dense": "cls",
    "classifier": "cls.output",
    "classifier.out_proj": "cls.output",
}


class Bert(Architecture):
    kind = gguf.MODEL_ARCH.BERT
    is_encoder = True
    own_files = _MODULES, _POOLING

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        if not (activation := config.get("hidden_act", "gelu")).startswith("gelu"):
            raise UnsupportedError(f"its activation is {activation}, not gelu")
        if (positions := config.get("position_embedding_type", "absolute")) != "absolute":
            raise UnsupportedError(f"its positions are {positions}, not absolute")
        self._scores = config["architectures"][0].endswith("Classification")
        if self._scores and (labels := len(config.get("id2label", range(2)))) != 1:
            raise UnsupportedError(f"it is a classifier with {labels} labels, and no reranker")
        self._pooling = gguf.PoolingType.RANK

    @property
    def _first_position(self) -> int:
        return 0

    def read(self, folder: Path) -> Description:
        if not self._scores:
            self._pooling = _pooling_in(folder)
        return tokenizer_in(folder, self.vocabulary_size)

    def describe(self, writer: gguf.GGUFWriter) -> None:
        config = self._config
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_context_length(config["max_position_embeddings"] - self._first_position)
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(config["num_attention_heads"])
        writer.add_layer_norm_eps(config.get("layer_norm_eps", 1e-12))
        writer.add_token_type_count(config.get("type_vocab_size", 2))
        writer.add_causal_attention(False)
        writer.add_pooling_type(self._pooling)

    def tensors(self, checkpoint: Checkpoint) -> Iterator[Tensor]:
        for stored in checkpoint:
            name = re.sub(r"^(ro)?berta?\.", "", stored.name)
            stem, _, part = name.rpartition(".")
            part = {"gamma": "weight", "beta": "bias"}.get(part, part)
            if stem in _SCORING and self._scores:
                yield replace(stored.as_float32(), name=f"{_SCORING[stem]}.{part}")
            elif stem not in _SCORING and not _UNUSED.match(name):
                yield self._adapted(replace(stored, name=self._name_of(f"{stem}.{part}")))

    def _adapted(self, tensor: Tensor) -> Tensor:
        """llama.cpp takes vectors, types and positions in 32 bits."""
        if tensor.name == "position_embd.weight":
            whole, first = tensor.as_float32(), self._first_position
            shape = whole.shape[0] - first, whole.shape[1]
            return replace(whole, shape=shape, load=lambda: whole.load()[first:])
        is_small = len(tensor.shape) == 1 or tensor.name == "token_types.weight"
        return tensor.as_float32() if is_small else tensor


class XlmRoberta(Bert):
    @property
    def _first_position(self) -> int:
        return int(self._config.get("pad_token_id", 1)) + 1


def _pooling_in(folder: Path) -> gguf.PoolingType:
    """As sentence-transformers does, it takes the mean unless the repository says otherwise."""
    modules = json.loads(path.read_bytes()) if (path := folder / _MODULES).is_file() else []
    steps = {module["type"].rpartition(".")[2] for module in modules}
    if others := steps - {"Transformer", "Pooling", "Normalize"}:
        raise UnsupportedError(f"its vectors also go through a {min(others)} step")
    config = read_optional_json(folder / _POOLING)
    older = [
        key.removeprefix("pooling_mode_")
        for key, is_on in config.items()
        if key.startswith("pooling_mode_") and is_on
    ]
    mode = str(config.get("pooling_mode") or " and ".join(older) or "mean")
    if (pooling := _POOLINGS.get(_OLDER_POOLING_NAMES.get(mode, mode))) is None:
        raise UnsupportedError(f"its pooling is {mode}, which llama.cpp lacks")
    return pooling
