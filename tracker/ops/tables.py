"""The tables through which the host and the device communicate. Each has one record for each target in a batch."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tracker.result import Array

# The bits of a row's `tasks`. An operation skips each row that lacks its task.
LOCATE = 1  # Correlate the search region with the filter.
SCALE = 2  # Measure the size with the scale filter, and update that filter.
REFINE = 4  # Run the refiner, and update its reference maps.
LEARN = 8  # Update the filter's template.
SOLVE = 16  # Solve the filter from its template.
TREE = 32  # Update the attention tree.
COLORS = 64  # Update the color histograms. Needs REFINE.
STORE = 128  # Add to the appearance buffer. Needs REFINE.
MATCH = 256  # Run the matcher, and update its templates. Needs LOCATE.
ALL_TASKS = 511
EXCLUSION_COUNT, REFINER_FEATURE_COUNT = 4, 6

# Boxes are cxcywh in pixels, and pixel i covers i to i + 1. Pairs are x, y. Every element has four bytes.
ROW = np.dtype(
    [
        # Written by Predict.
        ("tasks", "i4"),
        ("camera", "i4"),
        ("search_box", "f4", 4),
        ("footprint", "f4", 4),  # encloses all that may be sampled
        ("template_fraction", "f4", 2),  # the tracked size over the search size
        ("min_center", "f4", 2),
        ("max_center", "f4", 2),
        ("frame_size", "f4", 2),
        ("max_offset", "f4"),  # in tracked sizes; a larger `offset` is replaced by 0
        ("scale_gain", "f4"),  # multiplies `scale_offset`
        ("angle", "f4"),  # clockwise from the first frame, in radians; Decide updates it
        ("background_box", "f4", 4),
        # Written by Measure.
        ("offset", "f4", 2),  # of the target from the center of `search_box`, as a fraction of its size
        ("growth", "f4", 2),  # the measured size over the previous size
        ("target_box", "f4", 4),  # the tracked area after `offset` and `growth`
        ("distractor_box", "f4", 4),  # at the secondary peak
        ("peak", "f4"),
        ("template_peak", "f4"),  # the filter's peak on its own template
        ("psr", "f4"),  # peak-to-sidelobe ratio
        ("secondary_peak", "f4"),
        ("scale_offset", "f4"),  # of the scale filter's peak, as a fraction of the pyramid
        ("box_delta", "f4", 4),  # the refiner's center offset in box sizes, and its log scale
        # Log difference, color score, log error, presence logit, and correlation with the recent and first crops.
        ("refiner_features", "f4", REFINER_FEATURE_COUNT),
        ("log_chroma", "f4"),  # of the fraction of the box's variance that is in its color
        ("rotation", "f4"),  # from `angle`
        ("ring_correlation", "f4"),
        ("match_delta", "f4", 4),  # the matcher's equivalent of `box_delta`, from the box at `offset`
        ("match_mass", "f4"),  # the probability of the votes for `offset`
        ("match_log_error", "f4"),
        ("match_absence", "f4"),  # the probability that the target is not in the region
        # Written by Decide.
        ("update_weight", "f4"),  # multiplies the filters' learning rates
        ("scale_rate", "f4"),
        ("reference_rate", "f4"),  # for the recent reference maps
        ("anchor_rate", "f4"),  # for the recent and the first reference maps and matcher templates
        ("match_rate", "f4"),  # for the recent matcher template
        ("ring_rate", "f4"),
        ("color_rate", "f4"),
        ("sample_slot", "i4"),
        ("background_tile", "i4"),
        # Used in the search for a lost target.
        ("tile_box", "f4", 4),
        ("distance_cost", "f4"),
        ("excluded_positions", "f4", 2 * EXCLUSION_COUNT),
        ("typical_peak", "f4"),
        ("box_fraction", "f4", 2),
        ("candidate_box", "f4", 4),
        # Any other box to sample.
        ("auxiliary_box", "f4", 4),
    ]
)


class PixelType(IntEnum):
    UINT8 = 0
    UINT16 = 1
    INT16 = 2
    FLOAT16 = 3
    BFLOAT16 = 4
    FLOAT32 = 5
    FLOAT64 = 6


PIXEL_BYTES = 1, 2, 2, 2, 2, 4, 8

# Channel c (blue, green, red) of pixel x, y is at address + y * row_stride + x * pixel_stride + c * channel_stride.
# Only pixels in the inclusive window from left, top to right, bottom may be read.
# A value v has the intensity clamp((v - low) * gain, 0, 1). Every element has eight bytes.
FRAME = np.dtype(
    [
        *[(name, "i8") for name in ("address", "row_stride", "pixel_stride", "channel_stride")],
        *[(name, "i8") for name in ("left", "top", "right", "bottom", "pixel_type")],
        ("low", "f8"),
        ("gain", "f8"),
    ]
)
_TENSOR_TYPES = {"i4": torch.int32, "f4": torch.float32, "i8": torch.int64, "f8": torch.float64}


def get_word_index(dtype: np.dtype[np.void], name: str) -> int:
    """The offset of a field in its record, counted in elements."""
    assert dtype.fields is not None
    return dtype.fields[name][1] // dtype[name].base.itemsize


class Table:
    """Records of `dtype` in a tensor of bytes. `table[name]` is a view of one field: (B,) or (B, length)."""

    def __init__(self, memory: Tensor, dtype: np.dtype[np.void]) -> None:
        self.memory, self.dtype = memory.view(-1, dtype.itemsize), dtype
        self._fields: dict[str, Tensor] = {}

    @staticmethod
    def from_records(records: Array, device: torch.device) -> "Table":
        """On the CPU, the table shares memory with `records`."""
        return Table(torch.from_numpy(records.view(np.uint8)).to(device), records.dtype)

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._fields:
            field, start = self.dtype[name], get_word_index(self.dtype, name)
            words = self.memory.view(_TENSOR_TYPES[field.base.str[1:]])
            self._fields[name] = words[:, start : start + field.shape[0]] if field.shape else words[:, start]
        return self._fields[name]

    @cached_property
    def words(self) -> Tensor:
        """(B, elements): float32 for `ROW`, and int64 for `FRAME`."""
        return self.memory.view(torch.float32 if self.dtype == ROW else torch.int64)

    @cached_property
    def records(self) -> Array:
        """A NumPy view of a table in host memory."""
        return self.memory.numpy().view(self.dtype)[:, 0]


@dataclass(slots=True)
class Batch:
    """The B targets that an operation works on.

    Attributes:
        rows: `ROW` records.
        frames: `FRAME` records, which are valid within each row's `footprint`.
        overviews: `FRAME` records of the whole frames, possibly downscaled.
        pixels: For a backend that cannot follow addresses, a flat float32 buffer. Addresses and strides index it.
    """

    rows: Table
    frames: Table
    overviews: Table
    pixels: Tensor | None = None

    def __len__(self) -> int:
        return self.rows.memory.shape[0]

    def get_mask(self, task: int) -> Tensor:
        """Whether (B,) each row has `task`."""
        return self.rows["tasks"] & task != 0

    def restrict(self, mask: Tensor) -> "Batch":
        """Return a copy in which only the rows of `mask` (B,) have tasks."""
        rows = Table(self.rows.memory.clone(), ROW)
        rows["tasks"].mul_(mask)
        return replace(self, rows=rows)
