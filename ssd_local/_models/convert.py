"""From a repository of safetensors to a quantized GGUF file."""

import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gguf

from .._cores import available_cores
from .._errors import ModelError
from .._progress import OnProgress, Progress
from . import store
from .architectures import Contents, architecture_of
from .checkpoint import Checkpoint, UnsupportedError, read_json, read_optional_json, weight_files
from .hub import Hub
from .sampling_defaults import SAMPLING_FILE, sampling_defaults
from .tokenizer import TOKENIZER_FILES

# The others need an importance matrix, which takes text to compute.
QUANTIZATIONS = (
    *("Q2_K", "Q3_K_S", "Q3_K_M", "Q3_K_L", "Q4_0", "Q4_1", "Q4_K_S", "Q4_K_M", "IQ4_NL", "IQ4_XS"),
    *("Q5_0", "Q5_1", "Q5_K_S", "Q5_K_M", "Q6_K", "Q8_0", "MXFP4_MOE", "F16", "BF16"),
)
_INDEX = "model.safetensors.index.json"


def convert(hub: Hub, asked: str | None, on_progress: OnProgress) -> Path:
    """With no quantization asked for, it takes the default for that kind of model."""
    name, quantization = hub.repository, asked or store.DEFAULT
    destination = store.converted_path(name, quantization)
    if quantization not in QUANTIZATIONS:
        raise ModelError(
            f"{name} can be converted to {', '.join(QUANTIZATIONS)}, but not to {quantization}. "
            "Choose one of those."
        )
    try:
        if "config.json" not in hub.files or not {_INDEX, "model.safetensors"} & set(hub.files):
            raise UnsupportedError("it holds neither GGUF files nor a safetensors checkpoint")
        # The small files come first, so that a refusal costs no long download.
        folder = hub.download(["config.json"])
        architecture = architecture_of(read_json(folder / "config.json"))
        if architecture.is_encoder and not asked:
            quantization = store.ENCODERS_DEFAULT
            destination = store.converted_path(name, quantization)
        if quantization == "MXFP4_MOE" and not architecture.experts:
            raise ModelError(
                f"{name} has no experts, and MXFP4_MOE leaves all other weights at 8 bits. "
                "Choose Q8_0, or Q4_K_M for 4 bits."
            )
        small_files = *TOKENIZER_FILES, *architecture.own_files, SAMPLING_FILE, _INDEX
        hub.download(file for file in small_files if file in hub.files)
        tokenizer = architecture.read(folder)
        sampling = sampling_defaults(read_optional_json(folder / SAMPLING_FILE))
        files = weight_files(folder / _INDEX) if _INDEX in hub.files else ["model.safetensors"]
        checkpoint = Checkpoint([hub.download([file]) / file for file in files])

        def report(done: int, total: int) -> None:
            on_progress(Progress("convert", name, done, total))

        def make_projector(projector: Contents, scratch: Path) -> Path:
            _write(_writer(scratch / "full", projector, hub), projector, checkpoint, report)
            return scratch / "full"

        def make(scratch: Path) -> Path:
            _check_space(
                scratch, 2 * checkpoint.size if "16" in quantization else checkpoint.size * 8 // 5
            )
            full, quantized = scratch / "full", scratch / "quantized"
            writer = _writer(full, architecture, hub)
            tokenizer.describe(writer)
            for key, value in sampling.items():
                writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
            count = _write(writer, architecture, checkpoint, report)
            from .._native import core  # The installer compiles this while we convert.

            core.quantize(
                os.fsencode(full),
                os.fsencode(quantized),
                gguf.LlamaFileType[f"MOSTLY_{quantization}"],
                available_cores().allowed,
                lambda done: on_progress(
                    Progress("quantize", name, min(int(done), count - 1), count)
                ),
            )
            on_progress(Progress("quantize", name, count, count))
            return quantized

        if projector := architecture.projector:  # It comes first, so that no model is without it.
            store.create_once(store.projector_path(name), partial(make_projector, projector))
        store.create_once(destination, make)
    except UnsupportedError as error:
        raise ModelError(
            f"{name} cannot be converted here: {error}. Name a GGUF repository of this model "
            f"instead; see https://huggingface.co/models?other=base_model:quantized:{name}"
        ) from error
    except (OSError, RuntimeError) as error:
        raise ModelError(
            f"Converting {name} into {destination.parent} failed: {error}. "
            "Make room there, or set SSD_LOCAL_HOME to a folder that you can write to."
        ) from error
    except (ValueError, KeyError, TypeError) as error:
        raise ModelError(
            f"The files of {name} are damaged or incomplete ({type(error).__name__}: {error}). "
            f"Run `hf cache rm model/{name}` and try again, or name a GGUF repository."
        ) from error
    return destination


def _check_space(folder: Path, needed: int) -> None:
    if (free := shutil.disk_usage(folder).free) < needed:
        raise OSError(
            f"it needs {needed / 1e9:.1f} GB for a while, and {free / 1e9:.1f} GB is free"
        )


def _writer(path: Path, contents: Contents, hub: Hub) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[contents.kind])
    writer.add_name(hub.repository.partition("/")[2])
    writer.add_string("general.source.huggingface.repository", hub.repository)
    writer.add_string("ssd_local.source_revision", hub.revision or "")
    writer.add_uint32("ssd_local.format_version", store.FORMAT_VERSION)
    return writer


def _write(
    writer: gguf.GGUFWriter,
    contents: Contents,
    checkpoint: Checkpoint,
    report: Callable[[int, int], object],
) -> int:
    """Writes one tensor at a time, at the checkpoint's own precision, and returns their number."""
    contents.describe(writer)
    tensors = list(contents.tensors(checkpoint))
    for tensor in tensors:
        writer.add_tensor_info(tensor.name, tensor.shape, tensor.dtype, tensor.size, tensor.type)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for done, tensor in enumerate(tensors, 1):
            writer.write_tensor_data(tensor.load())
            report(done, len(tensors))
    finally:
        writer.close()
    return len(tensors)
