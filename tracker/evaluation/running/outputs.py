"""Interpreting what another library's tracker returns."""

import math
import reprlib
from contextlib import suppress
from typing import Any

import numpy as np

from tracker.evaluation.running.batches import Observation
from tracker.result import Array, Box


def round_box(box: Array) -> tuple[int, ...]:
    return tuple(round(value) for value in box.tolist())


def convert_output(tracker: Any, output: Any, previous_box: Box, seconds: float) -> Observation:
    """Convert the `output` of `tracker.update`. A target that is not found keeps `previous_box`."""
    with suppress(TypeError, ValueError, RuntimeError):
        is_found, box, confidence = _unpack_output(output)
        if not is_found:
            return Observation(previous_box, 0.0, False, seconds)
        x, y, width, height = (float(value) for value in (box[0] if len(box) == 1 else box))
        # OpenCV's trackers without a score return -1.
        if confidence is None and hasattr(tracker, "getTrackingScore") and (score := tracker.getTrackingScore()) >= 0:
            confidence = score
        if not isinstance(box, str) and not any(map(math.isinf, (x, y, width, height))):
            is_visible = bool(getattr(output, "visible", True))
            score, mask = 1.0 if confidence is None else float(confidence), getattr(output, "mask", None)
            if mask is None or (mask := np.asarray(mask) != 0).ndim == 2:
                return Observation((x, y, width, height), score, is_visible, seconds, mask)
    raise ValueError(
        f"update returned {reprlib.repr(output)}; expected a finite box x, y, w, h, or (found, box), (box, confidence) "
        "or None"
    )


def _unpack_output(output: Any) -> tuple[bool, Any, Any]:
    """Return whether the target was found, its box, and any confidence."""
    if output is None:
        return False, None, None
    if hasattr(output, "box"):
        return True, output.box, getattr(output, "confidence", None)
    if isinstance(output, tuple | list) and len(output) == 2:
        first, second = output
        if isinstance(first, int | np.bool_):
            return bool(first), second, None
        return first is not None, first, second
    return True, output, None
