"""Converts a model's safetensors to the quantised GGUF files that llama.cpp runs. It runs in the worker."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from surefoot.errors import SurefootError
from surefoot.models.local import sources, vocabulary

Config = Mapping[str, Any]
Array = NDArray[Any]

# By the `model_type` of config.json. Each is a decoder like Llama's, whose tensors the gguf package can name.
FAMILIES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "smollm3": gguf.MODEL_ARCH.SMOLLM3,
    "granite": gguf.MODEL_ARCH.GRANITE,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "gemma2": gguf.MODEL_ARCH.GEMMA2,
    "gemma3_text": gguf.MODEL_ARCH.GEMMA3,
    "phi3": gguf.MODEL_ARCH.PHI3,
}
_PAIRED_ROTATION = (gguf.MODEL_ARCH.LLAMA, gguf.MODEL_ARCH.SMOLLM3, gguf.MODEL_ARCH.GRANITE)
_GEMMAS = (gguf.MODEL_ARCH.GEMMA2, gguf.MODEL_ARCH.GEMMA3)
_STORED = {"BF16": Kind.BF16, "F16": Kind.F16, "F32": Kind.F32}
_FOUR_BITS_FROM = 2_000_000_000  # Weights. A smaller model loses too much at four bits, and is quick enough at eight.
_AT_FOUR_BITS = (".ffn_gate.", ".ffn_up.")  # Over half of the weights. With more, plans come out worse.
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class _Tensor:
    """A tensor to write, which is read only when its turn comes."""

    name: str
    shape: tuple[int, ...]
    kind: Kind
    read: Callable[[], Array]  # As the file will hold it.


def size_of_copy(original: int) -> int:
    """About how many bytes a copy takes, from those of the 16-bit weights."""
    return int(original * (0.42 if original >= 2 * _FOUR_BITS_FROM else 0.54))


def convert(original: Path, target: Path) -> None:
    """Write the model in the folder `original` into the folder `target`."""
    try:
        config = json.loads((original / "config.json").read_bytes())
        stored = {
            n: t for path in sorted(original.glob("*.safetensors")) for n, t in SafetensorsLocal(path).tensors.items()
        }
        if sources.is_seeing(config):
            seeing = {
                n: stored.pop(n) for n in list(stored) if n.startswith(("model.vision_model.", "model.connector."))
            }
            _write_vision(original, config, seeing, target / sources.VISION_FILE)
            config, stored = config["text_config"], {n.replace("text_model.", ""): t for n, t in stored.items()}
        _write_language(original, config, stored, target / sources.MODEL_FILE)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise SurefootError(
            f"The model in {original} cannot be converted ({cause}): name a .gguf file of it."
        ) from None


def _write_language(original: Path, config: Config, stored: Mapping[str, LocalTensor], path: Path) -> None:
    if (family := FAMILIES.get(config["model_type"])) is None:
        raise ValueError(f"its type is {config['model_type']}, and not one of {', '.join(FAMILIES)}")
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[family])
    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    groups = config.get("num_key_value_heads") or heads
    head = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(groups)
    writer.add_key_length(head)
    writer.add_value_length(head)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if family in (*_GEMMAS, gguf.MODEL_ARCH.PHI3):
        writer.add_sliding_window(config.get("sliding_window") or 0)
    for setting, add in {
        "attn_logit_softcapping": writer.add_attn_logit_softcapping,
        "final_logit_softcapping": writer.add_final_logit_softcapping,
        "attention_multiplier": writer.add_attention_scale,
        "embedding_multiplier": writer.add_embedding_scale,
        "residual_multiplier": writer.add_residual_scale,
        "logits_scaling": writer.add_logit_scale,
    }.items():
        if config.get(setting):
            add(config[setting])
    tensors = [_table(name, values) for name, values in _add_rotation(writer, config, head).items()]
    vocabulary.add_to(writer, original, stored["model.embed_tokens.weight"].shape[0])

    def adjust(name: str) -> Callable[[Array], Array] | None:
        if family in _PAIRED_ROTATION and (count := {"attn_q": heads, "attn_k": groups}.get(name.split(".")[-2])):
            # llama.cpp rotates neighbouring rows together here, where Transformers pairs the halves of a head.
            return lambda rows: rows.reshape(count, 2, head // 2, -1).swapaxes(1, 2).reshape(rows.shape)
        return (lambda rows: rows + 1) if family in _GEMMAS and name.endswith("norm.weight") else None

    is_large = sum(math.prod(tensor.shape) for tensor in stored.values()) >= _FOUR_BITS_FROM
    for name, tensor in _renamed(stored, family, layers):
        kind = Kind.Q4_0 if is_large and any(part in name for part in _AT_FOUR_BITS) else Kind.Q8_0
        tensors.append(_converted(name, tensor, kind, adjust(name)))
    _write(writer, tensors)


def _add_rotation(writer: gguf.GGUFWriter, config: Config, head: int) -> dict[str, Any]:
    """Describe the rotary position embedding, and give the tables that it needs."""
    rope: Any = config.get("rope_parameters") or config.get("rope_scaling") or {}
    rope = {**config, **rope.get("full_attention", rope)}
    base, size = rope.get("rope_theta", 10_000), int(head * rope.get("partial_rotary_factor", 1))
    writer.add_rope_freq_base(base)
    writer.add_rope_dimension_count(size)
    trained = rope.get("original_max_position_embeddings", config["max_position_embeddings"])
    writer.add_rope_scaling_orig_ctx_len(trained)
    match rope.get("rope_type") or rope.get("type") or "default":
        case "default":
            return {}
        case "linear" | "yarn" as kind:
            writer.add_rope_scaling_type(gguf.RopeScalingType(kind))
            writer.add_rope_scaling_factor(rope["factor"])
            return {}
        case "llama3":
            turns = trained / (2 * np.pi * base ** (np.arange(0, size, 2) / size))
            kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
            return {"rope_freqs.weight": 1 / (kept + (1 - kept) / rope["factor"])}
        case "longrope":
            stretch = config["max_position_embeddings"] / trained
            writer.add_rope_scaling_attn_factors(math.sqrt(1 + math.log(stretch, trained)))
            return {f"rope_factors_{each}.weight": rope[f"{each}_factor"] for each in ("long", "short")}
        case other:
            raise ValueError(f"its positions are scaled by {other}")


def _write_vision(original: Path, config: Config, stored: Mapping[str, LocalTensor], path: Path) -> None:
    vision, images = config["vision_config"], json.loads((original / "preprocessor_config.json").read_bytes())
    layers = len({found[1] for name in stored if (found := re.search(r"\.layers\.(\d+)\.", name))})
    inner, width = stored["model.vision_model.encoder.layers.0.mlp.fc1.weight"].shape
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[gguf.MODEL_ARCH.MMPROJ])
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    writer.add_vision_block_count(layers)
    writer.add_vision_embedding_length(width)
    writer.add_vision_feed_forward_length(inner)
    writer.add_vision_head_count(vision.get("num_attention_heads", 16))
    writer.add_vision_attention_layernorm_eps(vision.get("layer_norm_eps", 1e-6))
    writer.add_vision_use_gelu(True)
    writer.add_vision_patch_size(vision["patch_size"])
    writer.add_vision_image_size(vision["image_size"])
    writer.add_vision_preproc_image_size(vision["image_size"])  # One tile. The usual 17 take a CPU a minute.
    writer.add_vision_image_mean(images["image_mean"])
    writer.add_vision_image_std(images["image_std"])
    writer.add_vision_projector_scale_factor(config.get("scale_factor", 2))
    writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
    renamed = _renamed(stored, gguf.MODEL_ARCH.MMPROJ, layers)
    _write(writer, [_converted(name, t, Kind.F32 if "embd" in name else Kind.Q8_0) for name, t in renamed])


def _renamed(stored: Mapping[str, LocalTensor], family: Any, layers: int) -> Iterator[tuple[str, LocalTensor]]:
    names = gguf.get_tensor_name_map(family, layers)
    for name, tensor in stored.items():
        if tensor.dtype not in _STORED:
            raise ValueError(f"it is quantised already, to {tensor.dtype}")
        if not name.endswith(".inv_freq"):
            if not (renamed := names.get_name(name, try_suffixes=(".weight", ".bias"))):
                raise ValueError(f"its tensor {name} is not known")
            yield renamed, tensor


def _converted(name: str, tensor: LocalTensor, kind: Kind, adjust: Callable[[Array], Array] | None = None) -> _Tensor:
    if len(tensor.shape) != 2 or tensor.shape[1] % gguf.GGML_QUANT_SIZES[kind][0]:
        kind = Kind.F32

    def read() -> Array:
        rows = np.asarray(tensor.mmap_bytes()).reshape(tensor.shape[0] if len(tensor.shape) > 1 else 1, -1)
        if adjust:
            return gguf.quantize(adjust(gguf.dequantize(rows, _STORED[tensor.dtype])), kind)
        blocks = (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))
        return np.concatenate([gguf.quantize(gguf.dequantize(block, _STORED[tensor.dtype]), kind) for block in blocks])

    return _Tensor(name, tensor.shape, kind, read)


def _table(name: str, values: Any) -> _Tensor:
    return _Tensor(name, (len(values),), Kind.F32, lambda: np.asarray(values, np.float32))


def _write(writer: gguf.GGUFWriter, tensors: list[_Tensor]) -> None:
    for each in tensors:
        size = math.prod(gguf.quant_shape_to_byte_shape(each.shape, each.kind))
        writer.add_tensor_info(each.name, each.shape, np.dtype(np.float32), size, each.kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for each in tensors:
        writer.write_tensor_data(each.read())
    writer.close()
