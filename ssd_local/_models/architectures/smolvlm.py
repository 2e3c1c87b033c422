"""SmolVLM: a Llama, and a SigLIP encoder that llama.cpp keeps in a file of its own."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import gguf

from ..checkpoint import Checkpoint, Tensor, UnsupportedError, read_json
from .base import Description, name_in
from .llama import Llama

_PREPROCESSOR = "preprocessor_config.json"
_PROJECTORS_TENSORS = ("model.vision_model.", "model.connector.")
# A checkpoint may leave out a setting that has its default in transformers.
_TEXT_DEFAULTS = {"num_attention_heads": 32}
_VISION_DEFAULTS = {
    "hidden_size": 1152,
    "intermediate_size": 3072,
    "num_attention_heads": 16,
    "num_hidden_layers": 12,
    "layer_norm_eps": 1e-6,
    "hidden_act": "gelu_pytorch_tanh",
}


class SmolVlm(Llama):
    own_files = (_PREPROCESSOR,)

    def __init__(self, config: dict[str, Any]) -> None:
        if (kind := config["text_config"].get("model_type", "llama")) != "llama":
            raise UnsupportedError(f"its language model is {kind}, not Llama")
        super().__init__(_TEXT_DEFAULTS | config | config["text_config"])

    def read(self, folder: Path) -> Description:
        self.projector = _Projector(self._config, read_json(folder / _PREPROCESSOR))
        return super().read(folder)

    def _translate(self, tensor: Tensor) -> Iterator[Tensor]:
        if not tensor.name.startswith(_PROJECTORS_TENSORS):
            name = tensor.name.replace(".text_model.", ".")
            yield from super()._translate(replace(tensor, name=name))


class _Projector:
    kind = gguf.MODEL_ARCH.MMPROJ

    def __init__(self, config: dict[str, Any], preprocessor: dict[str, Any]) -> None:
        self._config = config
        self._vision = _VISION_DEFAULTS | config["vision_config"]
        self._preprocessor = preprocessor
        if (activation := self._vision["hidden_act"]) != _VISION_DEFAULTS["hidden_act"]:
            raise UnsupportedError(f"its encoder's activation is {activation}, not GELU")

    def describe(self, writer: gguf.GGUFWriter) -> None:
        vision, preprocessor = self._vision, self._preprocessor
        writer.add_type(gguf.GGUFType.MMPROJ)
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
        writer.add_clip_has_vision_encoder(True)
        writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
        writer.add_vision_projection_dim(self._config["hidden_size"])
        writer.add_vision_projector_scale_factor(self._config.get("scale_factor", 2))
        writer.add_vision_image_size(vision["image_size"])
        writer.add_vision_patch_size(vision["patch_size"])
        writer.add_vision_block_count(vision["num_hidden_layers"])
        writer.add_vision_embedding_length(vision["hidden_size"])
        writer.add_vision_feed_forward_length(vision["intermediate_size"])
        writer.add_vision_head_count(vision["num_attention_heads"])
        writer.add_vision_attention_layernorm_eps(vision["layer_norm_eps"])
        writer.add_vision_use_gelu(True)
        writer.add_vision_preproc_image_size(preprocessor["size"]["longest_edge"])
        writer.add_vision_image_mean(preprocessor["image_mean"])
        writer.add_vision_image_std(preprocessor["image_std"])

    def tensors(self, checkpoint: Checkpoint) -> Iterator[Tensor]:
        names = gguf.get_tensor_name_map(self.kind, self._vision["num_hidden_layers"])
        for tensor in checkpoint:
            if tensor.name.startswith(_PROJECTORS_TENSORS):
                is_exact = len(tensor.shape) == 1 or ".embeddings." in tensor.name
                converted = tensor.as_float32() if is_exact else tensor.as_float16()
                yield replace(converted, name=name_in(names, tensor.name))
