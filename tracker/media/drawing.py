"""Drawing results and maps on frames."""

from typing import Protocol

import cv2
import numpy as np

from tracker.formats.regions import Mask, encode_mask
from tracker.result import Array, Box, Map, Result

VISIBLE_COLOR, LOST_COLOR, _WHITE, _BLACK = (80, 230, 60), (60, 60, 240), (255, 255, 255), (0, 0, 0)
_DARK, _TINT = 32, 0.35


class BoxResult(Protocol):
    @property
    def box(self) -> Box: ...
    @property
    def confidence(self) -> float: ...
    @property
    def visible(self) -> bool: ...


def _get_default_range(frame: Array) -> tuple[float, float]:
    return 0, 1 if frame.dtype.kind == "f" else np.iinfo(frame.dtype).max


def estimate_value_range(frame: Array) -> tuple[float, float] | None:
    """Return the values of black and white for data that does not fill its type's range, such as 12-bit or thermal."""
    if frame.dtype == np.uint8 or not (values := frame[np.isfinite(frame)]).size:
        return None
    (low, high), white = np.percentile(values, [0.02, 99.98]).tolist(), _get_default_range(frame)[1]
    is_standard = frame.dtype.kind != "i" and values.min() >= 0 and values.max() <= white
    if is_standard and (frame.dtype.kind == "f" or high - low > white / 2):
        return None
    # Later frames may be darker or brighter.
    margin = (high - low) / 8 or 1.0
    return low - margin, high + margin


def convert_to_bytes(frame: Array, value_range: tuple[float, float] | None = None) -> Array:
    """Return a uint8 copy of a frame of any depth. `value_range` gives the values of black and white."""
    if frame.dtype == np.uint8 and value_range is None:
        return frame.copy()
    low, high = value_range or _get_default_range(frame)
    gain = 255 / (high - low)
    return cv2.addWeighted(frame, gain, frame, 0, -low * gain, dtype=cv2.CV_8U)


def draw_box(image: Array, result: BoxResult, name: str = "", zoom: float = 1.0) -> None:
    """Draw the box and its confidence on an image `zoom` times the frame's size: green while visible, else red."""
    scale = max(image.shape[0] / 720, 0.6)
    color = VISIBLE_COLOR if result.visible else LOST_COLOR
    x, y, w, h = (value * zoom for value in result.box)
    corner = round(x), round(y)
    cv2.rectangle(image, corner, (round(x + w) - 1, round(y + h) - 1), color, round(3 * scale))
    _draw_label(image, name + (f"{result.confidence:.2f}" if result.visible else "lost"), corner, color, scale)


def draw_mask(image: Array, mask: Mask | None, zoom: float = 1.0) -> None:
    """Tint and outline any `mask`, on an image `zoom` times the frame's size."""
    if mask is None:
        return
    left, top, right, bottom = (
        round(zoom * v) for v in (mask.left, mask.top, mask.left + mask.width, mask.top + mask.height)
    )
    if (window := image[top:bottom, left:right]).size:
        pixels = cv2.resize(mask.decode().view(np.uint8), window.shape[1::-1], interpolation=cv2.INTER_NEAREST)
        window[pixels > 0] = window[pixels > 0] * (1 - _TINT) + np.multiply(VISIBLE_COLOR, _TINT)
        outlines, _ = cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top))
        cv2.drawContours(image, outlines, -1, _WHITE)


def draw_with_maps(frame: Array, result: Result, attention: Map, response: Map) -> Array:
    """Return a copy of a uint8 frame with the box, and with the searched region's maps in a column on its right."""
    draw_mask(image := frame.copy(), encode_mask(result.mask))
    draw_box(image, result)
    return np.hstack([image, draw_map_column(frame, (attention, response), len(frame))])


def draw_map_column(frame: Array, maps: tuple[Map, Map] | None, height: int, name: str = "") -> Array:
    """The attention map above the response map, or two empty panels."""
    side = height // 2
    column = np.full((height, side, 3), _DARK, np.uint8)
    for index, title in enumerate(("attention", "response")):
        panel = column[index * side : (index + 1) * side]
        if maps:
            panel[:] = _draw_panel(frame, maps[index], side)
        _draw_label(panel, title + name, (0, 0), _WHITE, max(side / 360, 0.6))
    return column


def draw_lines(lines: list[str], width: int) -> Array:
    """A dark strip with light text."""
    strip = np.full((22 * len(lines) + 8, width, 3), _DARK, np.uint8)
    for index, line in enumerate(lines, 1):
        cv2.putText(strip, line, (8, 22 * index - 2), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _WHITE, 1, cv2.LINE_AA)
    return strip


def _draw_panel(frame: Array, grid: Map, side: int) -> Array:
    levels = np.clip(grid.values * (255 / max(float(grid.values.max()), 1e-6)), 0, 255).astype(np.uint8)
    heat = cv2.applyColorMap(cv2.resize(levels, (side, side)), cv2.COLORMAP_INFERNO)
    return cv2.addWeighted(heat, 0.8, _crop_region(frame, grid.region, side), 0.2, 0, dtype=cv2.CV_8U)


def _crop_region(frame: Array, region: Box, side: int) -> Array:
    x, y, w, h = region
    to_frame = np.array([[w / side, 0, x], [0, h / side, y]])
    return cv2.warpAffine(frame, to_frame, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def _draw_label(image: Array, text: str, corner: tuple[int, int], color: tuple[int, int, int], scale: float) -> None:
    """Dark text on a colored tab above `corner`, kept inside the image."""
    font = cv2.FONT_HERSHEY_SIMPLEX
    (width, height), _ = cv2.getTextSize(text, font, 0.7 * scale, 1)
    x = max(min(corner[0], image.shape[1] - width - 6), 0)
    y = min(max(corner[1], height + 6), image.shape[0])
    cv2.rectangle(image, (x, y - height - 6), (x + width + 6, y), color, cv2.FILLED)
    cv2.putText(image, text, (x + 3, y - 4), font, 0.7 * scale, _BLACK, 1, cv2.LINE_AA)
