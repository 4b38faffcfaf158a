"""Loading and calling a user's tracker class."""

import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import cv2
from PIL import Image

from tracker.evaluation.running.batches import Observation
from tracker.evaluation.running.dependencies import record_opened_files
from tracker.evaluation.running.outputs import convert_output, round_box
from tracker.media.drawing import convert_to_bytes
from tracker.result import Array, Box

# Each returns a copy of a BGR frame, since a tracker may draw on it and other trackers share it.
_FRAME_CONVERTERS: dict[str, Callable[[Array], Any]] = {
    "bgr": lambda frame: frame.copy(),
    "rgb": lambda frame: cv2.cvtColor(frame, cv2.COLOR_BGR2RGB),
    "pil": lambda frame: Image.fromarray(cv2.cvtColor(convert_to_bytes(frame), cv2.COLOR_BGR2RGB)),
}


@contextmanager
def guard_user_code(action: str) -> Iterator[None]:
    """Record the files that the block reads, and convert its exception to a `ValueError` with the traceback."""
    try:
        with record_opened_files():
            yield
    except (Exception, SystemExit) as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals["__name__"].startswith((__name__, "importlib")):
            frames = frames.tb_next
        raise ValueError(
            f"{action} failed\n{''.join(traceback.format_exception(None, error, frames)).rstrip()}"
        ) from None


def load_factory(module_name: str, attribute: str, search_path: Path) -> Callable[..., Any]:
    if str(search_path) not in sys.path:
        sys.path.insert(0, str(search_path))
    with guard_user_code(f"importing {module_name}"):
        factory: Any = import_module(module_name)
    for part in attribute.split("."):
        if (factory := getattr(factory, part, None)) is None:
            raise ValueError(f"{getattr(sys.modules[module_name], '__file__', module_name)} has no {attribute}")
    # An OpenCV class crashes unless `create` makes its instances.
    return getattr(factory, "create", factory) if module_name.partition(".")[0] == "cv2" else factory


class ExternalTracker:
    """A got10k tracker gets a PIL image and an array. Any other gets a BGR array and a tuple, as OpenCV's do."""

    def __init__(self, create_instance: Callable[[], Any]) -> None:
        self._create_instance = create_instance
        with guard_user_code("the constructor"):
            self._instance = create_instance()
        if missing := [name for name in ("init", "update") if not callable(getattr(self._instance, name, None))]:
            raise ValueError(f"{type(self._instance).__name__} has no method {missing[0]}; expected init and update")
        self._is_got10k = hasattr(self._instance, "is_deterministic") or any(
            base.__module__.startswith("got10k.") for base in type(self._instance).__mro__
        )
        frame_format = getattr(self._instance, "frame_format", "pil" if self._is_got10k else "bgr")
        if frame_format not in _FRAME_CONVERTERS:
            raise ValueError(f"frame_format is {frame_format!r}; expected one of {', '.join(_FRAME_CONVERTERS)}")
        self._convert_frame = _FRAME_CONVERTERS[frame_format]
        self.is_concurrent = bool(getattr(self._instance, "concurrent", True))
        self._box: Box

    def initialize(self, frame: Array, box: Array) -> float:
        self._box = tuple(box.tolist())
        with guard_user_code("init"):
            if getattr(self._instance, "integer_boxes", False):
                return self._call_init(frame, round_box(box))
            try:
                return self._call_init(frame, box.copy() if self._is_got10k else self._box)
            except (TypeError, cv2.error):
                # OpenCV's trackers, and code that slices the frame, accept only integers.
                self._instance = self._create_instance()
            return self._call_init(frame, round_box(box))

    def update(self, frame: Array) -> Observation:
        image = self._convert_frame(frame)
        with guard_user_code("update"):
            start_time = time.perf_counter()
            output = self._instance.update(image)
            seconds = time.perf_counter() - start_time
        observation = convert_output(self._instance, output, self._box, seconds)
        self._box = observation.box
        return observation

    def _call_init(self, frame: Array, box: object) -> float:
        image = self._convert_frame(frame)
        start_time = time.perf_counter()
        self._instance.init(image, box)
        return time.perf_counter() - start_time
