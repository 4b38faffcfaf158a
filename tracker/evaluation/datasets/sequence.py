"""One annotated target, and a benchmark of them."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from tracker.evaluation.datasets.frame_sources import FrameSource
from tracker.evaluation.metrics import has_area
from tracker.evaluation.rasters import Size
from tracker.formats.regions import Mask, Regions
from tracker.result import Array

Layout = Literal["OTB", "VOT", "VOTS", "GOT-10k", "LaSOT", "UAV123", "TC128", "TrackingNet", "NfS", "DAVIS", "plain"]


@dataclass
class Sequence:
    """All arrays have a row for each frame, and boxes count pixels as the benchmark's files do: from `origin`.

    Attributes:
        frame_source: Without it, stored results can still be scored.
        first_frame: Where one pass starts.
        scores_absent_frames: Frames without a target are misses in OTB's curves, rather than being left out.
        is_withheld: Only the first box is public.
        attributes: The frames that have each attribute.
        excluded_starts: The frames where TRE starts no run.
        anchors: Positive where a forward run starts, negative for a backward one.
        ignored_regions: Pixels left out of VOT's overlap.
        masks: Those of a sequence that is scored as in DAVIS.
        video_name, object_count: For VOTS, the video that the target is in, and its number of targets.
    """

    name: str
    layout: Layout
    truth_path: Path
    truth: Regions
    frame_source: FrameSource | None
    origin: int = 0
    first_frame: int = 0
    scores_absent_frames: bool = False
    is_withheld: bool = False
    attributes: dict[str, Array] = field(default_factory=dict)
    excluded_starts: Array | None = None
    anchors: Array | None = None
    ignored_regions: Regions | None = None
    masks: Regions | None = None
    declared_size: Size | None = None
    video_name: str | None = None
    object_count: int = 1

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def visible(self) -> Array:
        return has_area(self.truth.boxes)

    @cached_property
    def true_masks(self) -> Regions | None:
        """`masks`, or else `truth` if that has masks."""
        has_masks = any(isinstance(shape, Mask) for shape in self.truth.shapes.values())
        return self.masks or (self.truth if has_masks else None)

    @property
    def scored_frames(self) -> Array:
        """A mask of the frames in OTB's curves."""
        return np.ones(len(self), bool) if self.scores_absent_frames else self.visible

    @property
    def origin_offset(self) -> Array:
        """What to add to a box that counts pixels from 0."""
        return np.array([self.origin, self.origin, 0, 0])

    @property
    def frames(self) -> FrameSource:
        if self.frame_source is None:
            raise ValueError(f"{self.name} has ground truth but no images or video")
        return self.frame_source

    @cached_property
    def frame_size(self) -> Size:
        if self.frame_source is None and self.declared_size:
            return self.declared_size
        height, width = next(self.frames.read([0])).shape[:2]
        return width, height


@dataclass(frozen=True)
class Benchmark:
    """The selected sequences.

    Attributes:
        errors: The reason for each sequence that belongs here but could not be read.
        subsets: The official subsets that are complete.
        year: That of a VOT challenge.
        is_long_term: Targets leave the view in this data set, although perhaps not in the selected sequences.
    """

    root: Path
    name: str
    sequences: list[Sequence]
    errors: dict[str, str]
    subsets: dict[str, list[str]]
    year: int | None
    is_long_term: bool

    @property
    def sequence_count(self) -> int:
        return len(self.sequences) + len(self.errors)

    @property
    def layouts(self) -> list[Layout]:
        return sorted({sequence.layout for sequence in self.sequences})

    def list_input_paths(self) -> list[Path]:
        frame_paths = [sequence.frame_source.path for sequence in self.sequences if sequence.frame_source]
        return [*(sequence.truth_path for sequence in self.sequences), *frame_paths]
