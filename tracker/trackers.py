"""The public trackers."""

from collections.abc import Hashable, Mapping
from importlib import import_module
from itertools import repeat
from typing import Any, Self

import numpy as np
import torch

from tracker.boxes import compute_mask_bounds
from tracker.config import Config
from tracker.core.state import FRAME_METADATA
from tracker.inputs import (
    check_box,
    check_boxes,
    check_device,
    check_frame,
    check_mask,
    check_metadata,
    check_point,
    check_target_count,
    check_value_range,
)
from tracker.ops.frames import Frame
from tracker.result import RESULT, Array, Map, Result, Results, create_result
from tracker.runtime.backends import create_runner
from tracker.runtime.engine import Engine
from tracker.runtime.warm_up import warm_up
from tracker.serialization.format1 import migrate_format_1
from tracker.serialization.schema import FORMAT, load_targets, save_targets

# A frame's width and height.
type Size = tuple[int, int]

_NO_METADATA = np.array([check_metadata(None, None)], FRAME_METADATA)
# For fewer `mosse` targets in host frames, a GPU's latency exceeds the CPU's work.
_MIN_GPU_MOSSE_TARGETS = 8


class _BaseTracker:
    """What `Tracker` and `MultiTracker` share. A camera's index is its position in `_frame_sizes`."""

    def __init__(
        self,
        config: str | Config = "default",
        device: str | torch.device = "auto",
        *,
        color: str = "bgr",
        value_range: tuple[float, float] | None = None,
    ) -> None:
        """Create a tracker without targets.

        Args:
            config: A preset's name or a `Config`.
            color: The channel order of arrays and tensors.
            value_range: The pixel values of black and white. By default, 0..1 for floats and an unsigned type's range.
        """
        if color not in ("bgr", "rgb"):
            raise ValueError(f"color is {color!r}; expected 'bgr' or 'rgb'")
        self._is_rgb, self._value_range = color == "rgb", check_value_range(value_range)
        self._create_engine(config if isinstance(config, Config) else Config.preset(config), device)
        self._frame_sizes: dict[Hashable, Size] = {}
        self._next_id = 0

    @property
    def config(self) -> Config:
        return self._engine.config

    @property
    def device(self) -> torch.device:
        return self._engine.device

    def to(self, device: str | torch.device) -> Self:
        """Move to another device, with all that has been learned. Returns this tracker."""
        self._move_engine(check_device(device))
        self._is_device_automatic = False
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "config": vars(self.config).copy(),
            "device": str(self.device),
            "is_device_automatic": self._is_device_automatic,
            "is_rgb": self._is_rgb,
            "value_range": self._value_range,
            "frame_sizes": dict(self._frame_sizes),
            "next_id": self._next_id,
            "arrays": save_targets(self._engine),
            "masks": self._engine.save_masks(),
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        if saved["format"] == 1:
            saved = migrate_format_1(saved)
        if saved["format"] != FORMAT:
            raise ValueError(
                f"the tracker was stored in format {saved['format']}; expected a format from 1 to {FORMAT}"
            )
        device = torch.device(saved["device"])
        # A machine without that GPU uses what it has.
        is_present = device.type == "cpu" or device.index < torch.cuda.device_count()
        self._create_engine(Config(**saved["config"]), device if is_present else check_device("auto"))
        load_targets(self._engine, saved["arrays"])
        self._engine.load_masks(saved["masks"])
        self._is_device_automatic, self._next_id = saved["is_device_automatic"], saved["next_id"]
        self._is_rgb, self._value_range, self._frame_sizes = (
            saved["is_rgb"],
            saved["value_range"],
            dict(saved["frame_sizes"]),
        )

    def _create_engine(self, config: Config, device: str | torch.device) -> None:
        resolved = check_device(device)
        # `mosse` starts on the CPU, and moves once its frames or its number of targets call for the GPU.
        self._is_device_automatic = device == "auto" and config.filter == "mosse" and not config.has_refiner
        self._engine = _build_engine(config, check_device("cpu") if self._is_device_automatic else resolved)

    def _move_engine(self, device: torch.device) -> None:
        engine = _build_engine(self.config, device)
        load_targets(engine, save_targets(self._engine))
        engine.load_masks(self._engine.save_masks())
        self._engine = engine

    def _select_device(self, frame: Frame, target_count: int) -> None:
        """Move to the GPU if the device is automatic and that is faster, or back to the CPU when starting afresh."""
        if self._is_device_automatic:
            needs_gpu = target_count >= _MIN_GPU_MOSSE_TARGETS or not frame.is_on_host
            device = check_device("auto" if needs_gpu else "cpu")
            if device != self.device and (needs_gpu or isinstance(self, Tracker)):
                self._move_engine(device)

    def _check_frame(self, frame: Any, size: Size | None, *, may_synchronize: bool = False) -> Frame:
        checked = check_frame(frame, self._is_rgb, self._value_range, may_synchronize=may_synchronize)
        if size and (actual := get_frame_size(checked)) != size:
            raise ValueError(
                f"frame is {actual[0]}x{actual[1]}, but tracking started on {size[0]}x{size[1]}; "
                "resize the frame or start again"
            )
        return checked

    def _check_prompt(self, frame: Frame, prompt: Any) -> tuple[Array, Array | None]:
        """Read a box, a mask or a point. Return the box (1, 4), and any mask."""
        size = get_frame_size(frame)
        if (mask := check_mask(prompt, *size)) is None:
            if not self.config.mask_size or (point := check_point(prompt, *size)) is None:
                return np.array([check_box(prompt, *size)]), None
            if not (mask := self._engine.find_object(frame, point)).any():
                raise ValueError(f"there is no object at the point {tuple(point.tolist())}; give its box instead")
        return np.array([compute_mask_bounds(mask)]), mask

    def _render_mask(self, key: int) -> Array | None:
        window = self._engine.render_mask(key)
        return window.expand() if window else None


def _build_engine(config: Config, device: torch.device) -> Engine:
    if not config.mask_size:
        return Engine(create_runner(config, device))
    from tracker.segmentation.engine import SegmentingEngine

    return SegmentingEngine(create_runner(config, device))


def get_frame_size(frame: Frame) -> Size:
    height, width, _ = frame.pixels.shape
    return width, height


class Tracker(_BaseTracker):
    """Follows one target. A refused call leaves the tracker as it was."""

    @property
    def frame_size(self) -> tuple[int, int]:
        """The width and height of the frames being tracked."""
        self._check_started()
        return self._frame_sizes[None]

    def warm_up(self, frame: Any) -> None:
        """Do all compiling and capturing now, for frames like this one."""
        checked = self._check_frame(frame, None, may_synchronize=True)
        self._select_device(checked, 1)
        warm_up(self._engine, [checked], 1, has_conflicts=False)

    def init(self, frame: Any, box: Any) -> None:
        """Start on the target in `box` (x, y, w, h), forgetting any earlier one.

        `box` may also be a mask (H, W) or, in a preset with masks, a point (x, y) on the object.
        """
        checked = self._check_frame(frame, None, may_synchronize=True)
        boxes, mask = self._check_prompt(checked, box)
        self._engine.set_targets(self._engine.targets[:0])
        self._frame_sizes = {}
        self._select_device(checked, 1)
        self._engine.add_targets(checked, 0, boxes, 0, mask)
        self._frame_sizes = {None: get_frame_size(checked)}

    def update(self, frame: Any, timestamp: float | None = None, motion: Any = None) -> Result:
        """Find the target in the next frame.

        `timestamp` is when the frame was taken, in seconds. `motion` is how the camera has moved the picture since the
        last frame: a shift (dx, dy) in pixels, or a 2x3 or 3x3 matrix.
        """
        checked, metadata = self._check_frame(frame, self.frame_size), _NO_METADATA
        if timestamp is not None or motion is not None:
            metadata = np.array([check_metadata(timestamp, motion)], FRAME_METADATA)
        records = self._engine.track_frame([checked], metadata)
        mask = self._engine.render_mask(0, is_visible=records["visible"][0]) if self.config.mask_size else None
        return create_result(records, 0, mask)

    def correct(self, frame: Any, box: Any) -> None:
        """Move the target to a detector's `box` in `frame`, keeping what has been learned."""
        checked = self._check_frame(frame, self.frame_size, may_synchronize=True)
        self._engine.correct_targets([checked], np.zeros(1, np.int64), np.array([check_box(box, *self.frame_size)]))

    def get_mask(self) -> Array | None:
        """The mask from `init` or `correct`, or from the latest frame that showed the target. None without masks."""
        self._check_started()
        return self._render_mask(0)

    def attention_map(self) -> Map:
        """The weight, 0 to 1, given to each cell of the region last searched."""
        self._check_started()
        return self._engine.get_attention_map(0)

    def response_map(self) -> Map:
        """The score of each position in the region last searched; zeros before the first update."""
        self._check_started()
        return self._engine.get_response_map(0)

    def _check_started(self) -> None:
        if not self._frame_sizes:
            raise RuntimeError("the tracker has no target; call init(frame, box) first")


class MultiTracker(_BaseTracker):
    """Follows several targets in one batched step. A refused call leaves the tracker as it was."""

    @property
    def ids(self) -> tuple[int, ...]:
        """The current targets, oldest first."""
        return tuple(self._engine.indices)

    def warm_up(self, frame: Any, targets: int = 16) -> None:
        """As `Tracker.warm_up`, for up to this many `targets`. `frame` may map each camera to a frame."""
        check_target_count(targets, "targets")
        sources = frame.values() if isinstance(frame, Mapping) else [frame]
        frames = [self._check_frame(source, None, may_synchronize=True) for source in sources]
        if not frames:
            raise ValueError("frame is an empty mapping; expected a frame for each camera")
        self._select_device(frames[0], targets)
        warm_up(self._engine, frames, targets, has_conflicts=True)

    def add(self, frame: Any, box: Any, camera: Hashable = None) -> int:
        """As `Tracker.init`, for one more target. Returns its id. `camera` names the frame's source."""
        checked = self._check_frame(frame, self._frame_sizes.get(camera), may_synchronize=True)
        boxes, mask = self._check_prompt(checked, box)
        return int(self._add_targets(checked, boxes, camera, mask)[0])

    def add_targets(self, frame: Any, boxes: Any, camera: Hashable = None) -> Array:
        """As `add`, for `boxes` (N, 4) in one batch. Returns their ids (N,)."""
        checked = self._check_frame(frame, self._frame_sizes.get(camera), may_synchronize=True)
        return self._add_targets(checked, check_boxes(boxes, repeat(get_frame_size(checked))), camera)

    def correct(self, key: int, frame: Any, box: Any) -> None:
        """As `Tracker.correct`, for one target."""
        indices = np.array([self._get_index(key)])
        frames, (size,) = self._check_target_frames(indices, frame)
        self._engine.correct_targets(frames, indices, np.array([check_box(box, *size)]))

    def correct_targets(self, ids: Any, frame: Any, boxes: Any) -> None:
        """As `correct`, for `ids` (N,) and `boxes` (N, 4) in one batch. `frame` may map their cameras to frames."""
        keys = ids.tolist() if isinstance(ids, np.ndarray | torch.Tensor) else ids
        if not isinstance(keys, list | tuple | range):
            raise TypeError(f"ids is {ids!r}; expected an array or sequence of shape (N,)")
        indices = np.array([self._get_index(key) for key in keys], np.int64)
        if len(set(keys)) < len(keys):
            raise ValueError(f"ids is {list(keys)}; expected each id at most once")
        frames, sizes = self._check_target_frames(indices, frame)
        checked_boxes = check_boxes(boxes, sizes)
        if len(boxes) != len(keys):
            raise ValueError(f"boxes has {len(boxes)} rows; expected one for each of the {len(keys)} ids")
        if keys:
            self._engine.correct_targets(frames, indices, checked_boxes)

    def remove(self, key: int) -> None:
        """Stop following a target."""
        camera_index = int(self._engine.targets["camera"][self._get_index(key)])
        self._engine.remove_target(key)
        cameras = self._engine.targets["camera"]
        if camera_index not in cameras:
            del self._frame_sizes[list(self._frame_sizes)[camera_index]]
            cameras -= cameras > camera_index

    def update(self, frame: Any, timestamp: Any = None, motion: Any = None) -> Results:
        """Find every target in the next frame, or in a mapping from each camera to its next frame.

        `timestamp` and `motion` are as for `Tracker.update`, and each may be a mapping from cameras too.
        """
        cameras, metadata = list(self._frame_sizes), _NO_METADATA
        frames = self._check_camera_frames(frame, cameras)
        if timestamp is not None or motion is not None or len(cameras) > 1:
            hints = [
                [hint.get(camera) if isinstance(hint, Mapping) else hint for camera in cameras]
                for hint in (timestamp, motion)
            ]
            metadata = np.array(list(map(check_metadata, *hints)), FRAME_METADATA)
        records = self._engine.track_frame(frames, metadata) if cameras else np.zeros(0, RESULT)
        pairs = records[["id", "visible"]].tolist() if self.config.mask_size else []
        return Results(records, {key: self._engine.render_mask(key, is_visible=visible) for key, visible in pairs})

    def get_mask(self, key: int) -> Array | None:
        """As `Tracker.get_mask`, for one target."""
        self._get_index(key)
        return self._render_mask(key)

    def attention_map(self, key: int) -> Map:
        """As `Tracker.attention_map`, for one target."""
        return self._engine.get_attention_map(self._get_index(key))

    def response_map(self, key: int) -> Map:
        """As `Tracker.response_map`, for one target."""
        return self._engine.get_response_map(self._get_index(key))

    def _create_engine(self, config: Config, device: str | torch.device) -> None:
        super()._create_engine(config, device)
        if config.recover:
            # Resolving a conflict needs this module, which must not load in the middle of a video.
            import_module("sklearn.linear_model")

    def _add_targets(self, frame: Frame, boxes: Array, camera: Hashable, mask: Array | None = None) -> Array:
        first_id, target_count = self._next_id, len(self._engine.targets) + len(boxes)
        if len(boxes):
            check_target_count(target_count)
            frame_sizes = self._frame_sizes | {camera: get_frame_size(frame)}
            self._select_device(frame, target_count)
            self._engine.add_targets(frame, list(frame_sizes).index(camera), boxes, first_id, mask)
            self._frame_sizes, self._next_id = frame_sizes, first_id + len(boxes)
        return np.arange(first_id, self._next_id)

    def _check_camera_frames(
        self, frame: Any, cameras: list[Hashable], *, may_synchronize: bool = False
    ) -> list[Frame]:
        """Check the frame of each of `cameras`, given as a mapping or, for one camera, alone."""
        if not isinstance(frame, Mapping):
            if len(cameras) > 1:
                raise ValueError(f"the targets are in the cameras {cameras}; expected {{camera: frame}}")
            return [
                self._check_frame(
                    frame, self._frame_sizes[cameras[0]] if cameras else None, may_synchronize=may_synchronize
                )
            ]
        for camera in cameras:
            if camera not in frame:
                raise ValueError(f"there is no frame for the camera {camera!r}; expected {cameras}")
        return [
            self._check_frame(frame[camera], self._frame_sizes[camera], may_synchronize=may_synchronize)
            for camera in cameras
        ]

    def _check_target_frames(self, indices: Array, frame: Any) -> tuple[list[Frame | None], list[Size]]:
        """Return the frames of the targets `indices` by camera index, and each of those targets' frame size."""
        all_cameras = list(self._frame_sizes)
        target_cameras = [all_cameras[index] for index in self._engine.targets["camera"][indices].tolist()]
        cameras = list(dict.fromkeys(target_cameras))
        frames = dict(zip(cameras, self._check_camera_frames(frame, cameras, may_synchronize=True), strict=False))
        return [frames.get(camera) for camera in all_cameras], [self._frame_sizes[camera] for camera in target_cameras]

    def _get_index(self, key: int) -> int:
        if key not in self._engine.indices:
            raise ValueError(f"there is no target with id {key!r}; the ids are {list(self._engine.indices)}")
        return self._engine.indices[key]
