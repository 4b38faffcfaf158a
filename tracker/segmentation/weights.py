"""Finding and loading SAM 2.1 through transformers."""

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from tracker.config import PRESETS
from tracker.core.hub import download_file

_REVISIONS = {PRESETS["segment"].weights: "de431c4043854a71d8101e17995dfe596bf101a5"}
WEIGHTS_FILE = "model.safetensors"
_FILES = "config.json", WEIGHTS_FILE
_FEATURE_STRIDES = 4, 8, 16


def find_directory(weights: str) -> Path:
    """`weights` is a directory that holds `_FILES`, or the name of such a model on Hugging Face."""
    if not find_spec("transformers"):
        raise ValueError(
            "masks need transformers: install the package with its `segment` extra, pip install '.[segment]'"
        )
    if (directory := Path(weights).expanduser()).is_dir():
        if missing := [name for name in _FILES if not (directory / name).is_file()]:
            raise ValueError(f"weights is {weights!r}, which holds no {missing[0]}; expected a copy of a SAM 2.1 model")
        return directory
    return [download_file(weights, name, _REVISIONS.get(weights)) for name in _FILES][-1].parent


@cache
def load_model(weights: str, size: int, device: torch.device) -> Any:
    """Return transformers' `Sam2VideoModel`, for square inputs of `size` pixels."""
    directory = find_directory(weights)
    from safetensors import SafetensorError
    from safetensors.torch import load_file
    from transformers import Sam2VideoConfig, Sam2VideoModel

    try:
        tensors = load_file(directory / WEIGHTS_FILE)
        if "no_memory_embedding" not in tensors:
            raise KeyError("no_memory_embedding")
        values = json.loads((directory / _FILES[0]).read_bytes())
        # transformers logs a deprecation for the name in the published files.
        if theta := values.pop("memory_attention_rope_theta", None):
            values["rope_parameters"] = values.get("rope_parameters", {}) | {"rope_theta": theta}
        config: Any = Sam2VideoConfig.from_dict(values)
        config.image_size = config.prompt_encoder_config.image_size = size
        config.vision_config.backbone_feature_sizes = [[size // stride] * 2 for stride in _FEATURE_STRIDES]
        config.memory_attention_rope_feat_sizes = [size // _FEATURE_STRIDES[-1]] * 2
        # Construction draws random weights, which must not advance the caller's generator.
        with torch.random.fork_rng([]):
            model: Any = Sam2VideoModel(config)
        model.load_state_dict(tensors)
    except (KeyError, RuntimeError, SafetensorError, ValueError) as error:
        raise ValueError(f"weights is {weights!r}, which is not a SAM 2.1 video model: {error!r:.200}") from None
    return model.to(device, torch.bfloat16 if device.type == "cuda" else torch.float32).eval().requires_grad_(False)
