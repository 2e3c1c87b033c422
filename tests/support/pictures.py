"""Pictures, tiny projectors with random weights, and what llama.cpp's own helper makes of both."""

import base64
import ctypes
import io
import os

import gguf
import llama_cpp
import numpy as np
from llama_cpp import mtmd_cpp as mtmd
from PIL import Image

from . import tiny
from .families import WIDTH
from .reference import llama

MARKER = "<__media__>"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
# The tiled projector needs these tokens.
MARKS = {"user_defined": ["<fake_token_around_image>", "<global-img>", "\n\n"]}
_INNER, _PATCH = 32, 4


def noise(seed, size=(40, 24)):
    shape = (size[1], size[0], 3)
    return Image.fromarray(np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8))


def saved(image, format="PNG", **details):
    image.save(file := io.BytesIO(), format, **details)
    return file.getvalue()


def url(image):
    data = image if isinstance(image, bytes) else saved(image)
    return f"data:image/png;base64,{base64.b64encode(data).decode()}"


def parts(*pieces):
    return [
        {"type": "text", "text": each}
        if isinstance(each, str)
        else {"type": "image_url", "image_url": {"url": url(each)}}
        for each in pieces
    ]


def asking(*pieces):
    return [{"role": "user", "content": parts(*pieces)}]


def _tiled(put, tile):
    """SmolVLM's: a large picture becomes several tiles, with text between them."""
    put("v.position_embd.weight", (tile // _PATCH) ** 2, _INNER)
    put("v.patch_embd.weight", _INNER, 3, _PATCH, _PATCH)
    put("mm.model.fc.weight", WIDTH, 4 * _INNER)
    return "idefics3", {
        "projector.scale_factor": 2,
        "preproc_image_size": 2 * tile,
        "block_count": 1,
    }


def _rotated(put, _):
    """Qwen's: the rows of a picture have places in two dimensions, and share their time."""
    for name in ("v.patch_embd.weight", "v.patch_embd.weight.1"):
        put(name, _INNER, 3, _PATCH, _PATCH)
    for name, size in (("mm.0", 4 * _INNER), ("mm.2", WIDTH)):
        put(f"{name}.weight", size, 4 * _INNER)
        put(f"{name}.bias", size)
    return "qwen2vl_merger", {"block_count": 1}


def _whole(put, _):
    """Gemma 4's: the rows of a picture all see each other."""
    pixels = 3 * _PATCH * _PATCH
    put("v.position_embd.weight", 2, 2000, _INNER)
    put("v.patch_embd.weight", _INNER, pixels)
    put("v.patch_embd.bias", _INNER)
    put("mm.input_projection.weight", WIDTH, _INNER)
    for number, size in enumerate((pixels, _INNER, _INNER), 1):
        put(f"v.patch_norm.{number}.weight", size)
        put(f"v.patch_norm.{number}.bias", size)
    return "gemma4uv", {"projector.scale_factor": 1, "block_count": 0}


def write_projector(path, kind="tiled", salt="", tile=16):
    writer = gguf.GGUFWriter(path, "clip")

    def put(name, *shape):
        values = tiny.random_tensor(salt + name, shape, 1)
        writer.add_tensor(name, values + ("norm" in name or "ln" in name))

    name, own = {"tiled": _tiled, "rotated": _rotated, "whole": _whole}[kind](put, tile)
    if own["block_count"]:
        for matrix in ("attn_q", "attn_k", "attn_v", "attn_out", "ffn_up", "ffn_down"):
            put(f"v.blk.0.{matrix}.weight", _INNER, _INNER)
            put(f"v.blk.0.{matrix}.bias", _INNER)
        for norm in ("ln1.weight", "ln1.bias", "ln2.weight", "ln2.bias"):
            put(f"v.blk.0.{norm}", _INNER)
    settings = {
        "image_size": tile,
        "patch_size": _PATCH,
        "projection_dim": WIDTH,
        "embedding_length": _INNER,
        "feed_forward_length": _INNER,
        "attention.head_count": 1,
    }
    for key, value in (settings | own).items():
        writer.add_uint32(f"clip.vision.{key}", value)
    writer.add_type(gguf.GGUFType.MMPROJ)
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(name)
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    return tiny.finish(writer)


def write_seeing_model(folder, projector="tiled", **details):
    """Returns the model's path. Its projector lies beside it."""
    write_projector(folder / "mmproj-target-F16.gguf", projector)
    return tiny.write_model(folder / "target.gguf", **{"trained_context": 2048, **MARKS, **details})


def logits_after_pictures(path, projector, text, images, tokens, most_rows=-1, **options):
    """Before each of `tokens`, as llama.cpp reads a text in which `MARKER` stands for each."""
    model = llama(path, **{"n_ctx": 2048, "flash_attn": True, "swa_full": True, **options})
    settings = mtmd.mtmd_context_params_default()
    settings.use_gpu, settings.n_threads, settings.image_max_tokens = False, 2, most_rows
    encoder = mtmd.mtmd_init_from_file(os.fsencode(projector), model.model, settings)
    pixels = [(ctypes.c_uint8 * len(raw)).from_buffer_copy(raw) for raw in map(_rgb, images)]
    bitmaps = [mtmd.mtmd_bitmap_init(*i.size, own) for i, own in zip(images, pixels, strict=True)]
    given = mtmd.mtmd_input_text(text.encode(), len(text.encode()), True, True)
    chunks, end = mtmd.mtmd_input_chunks_init(), llama_cpp.llama_pos()
    listed = (mtmd.mtmd_bitmap_p_ctypes * len(bitmaps))(*bitmaps)
    assert mtmd.mtmd_tokenize(encoder, chunks, ctypes.byref(given), listed, len(bitmaps)) == 0
    arguments = encoder, model.ctx, chunks, 0, 0, model.n_batch, True, ctypes.byref(end)
    assert mtmd.mtmd_helper_eval_chunks(*arguments) == 0
    mtmd.mtmd_input_chunks_free(chunks)
    for bitmap in bitmaps:
        mtmd.mtmd_bitmap_free(bitmap)
    mtmd.mtmd_free(encoder)

    rows, model.n_tokens = [], end.value
    for token in tokens:
        row = llama_cpp.llama_get_logits_ith(model.ctx, -1)
        rows.append(np.ctypeslib.as_array(row, [model.n_vocab()]).copy())
        model.eval([token])
    return np.array(rows)


def _rgb(image):
    return image.convert("RGB").tobytes()
