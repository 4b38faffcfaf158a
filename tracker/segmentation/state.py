"""What is kept for each segmented target."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tracker.result import Array
from tracker.segmentation.network import RECENT_MEMORY_COUNT, Memory


@dataclass(slots=True)
class MaskState:
    """Boxes are cxcywh. The field names are stored in pickles.

    Attributes:
        memories: The prompted frame's, and then the latest trusted ones, oldest first.
        logits, thumbnail: The latest mask (G, G) and image (C, G, G), which cover `crop`.
        box: The target's box in that frame.
        margins: The box that the caller gave, in units of its mask's bounds.
        area, fill: That of the recent masks: in pixels, and as a fraction of the box's.
        reliability: The recent fraction of masks that were trusted.
        step_count: The runs of SAM 2 since the prompt.
        remaining_frames: The frames until the next one.
        is_absent: Whether the latest one overruled the filter, which holds until the next.
    """

    memories: list[Memory]
    logits: Tensor
    thumbnail: Tensor
    crop: Array
    box: Array
    margins: Array
    area: float
    fill: float
    reliability: float = 1.0
    step_count: int = 0
    remaining_frames: int = 0
    is_absent: bool = False

    def add_memory(self, memory: Memory) -> None:
        self.memories = [self.memories[0], *[*self.memories[1:], memory][-RECENT_MEMORY_COUNT:]]

    def save(self) -> dict[str, Any]:
        tensors = {"logits": self.logits, "thumbnail": self.thumbnail}
        tensors |= {name: torch.stack([getattr(m, name) for m in self.memories]) for name in ("tokens", "pointer")}
        values = {name: getattr(self, name) for name in self.__slots__ if name != "memories"}
        return values | {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}

    @staticmethod
    def load(saved: dict[str, Any], device: torch.device) -> "MaskState":
        values = dict(saved)
        logits, thumbnail, tokens, pointers = (
            torch.from_numpy(np.array(values.pop(name))).to(device)
            for name in ("logits", "thumbnail", "tokens", "pointer")
        )
        return MaskState(list(map(Memory, tokens, pointers)), logits, thumbnail, **values)
