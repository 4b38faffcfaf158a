"""Loading the networks that ship with the package."""

from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load_file

from tracker.ops.backend import Layers


@cache
def load_layers(device: torch.device, path: Path) -> Layers:
    stored = {name: value.to(device, torch.float32) for name, value in load_file(path).items()}
    return [(stored[f"weight{index}"], stored[f"bias{index}"]) for index in range(len(stored) // 2)]
