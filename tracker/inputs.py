"""Checking what callers pass in."""

import math
import sys
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from tracker.ops.frames import PIXEL_TYPES, Frame, ValueRange
from tracker.ops.tables import PixelType
from tracker.result import Array, Box

MAX_TARGETS, MAX_FRAME_SIDE = 4096, 16384
_CHANNEL_COUNTS = 1, 3, 4
# Resampling overshoots 0..1 a little. Frames in 0..255, or standardized for a network, overshoot it by far more.
_MIN_FLOAT, _MAX_FLOAT = -0.5, 2.0
# A box's longest side, in multiples of the frame's.
MAX_BOX_SCALE = 4
_DLPACK_HOST = 1
_IDENTITY = np.eye(3)


def check_device(device: str | torch.device) -> torch.device:
    """Resolve "auto", "cpu", "cuda" or "cuda:N" to a device that exists."""
    expected = "expected 'auto', 'cpu', 'cuda' or 'cuda:N'"
    if not isinstance(device, str | torch.device):
        raise TypeError(f"device is {device!r}; {expected}")
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    kind, colon, index = str(device).partition(":")
    if kind not in ("cpu", "cuda") or (colon and not index.isdecimal()):
        raise ValueError(f"device is {device!r}; {expected}")
    if kind == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise ValueError(f"device is '{device}', but torch {torch.__version__} finds no CUDA GPU; use 'cpu' or 'auto'")
    if index and int(index) >= torch.cuda.device_count():
        raise ValueError(f"device is '{device}', but the last GPU is cuda:{torch.cuda.device_count() - 1}")
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


def check_value_range(value_range: Any) -> ValueRange | None:
    """Read the pixel values of black and white."""
    if value_range is None:
        return None
    values = value_range.tolist() if isinstance(value_range, np.ndarray | Tensor) else value_range
    if not (isinstance(values, tuple | list) and all(isinstance(value, Real) for value in values)):
        raise TypeError(f"value_range is {value_range!r}; expected two numbers: low, high")
    if len(values) != 2 or not 1e-30 < float(values[1]) - float(values[0]) < 1e30:
        raise ValueError(f"value_range is {value_range!r}; expected two finite numbers: low, high, with low < high")
    return float(values[0]), float(values[1])


def check_frame(frame: Any, is_rgb: bool, value_range: ValueRange | None, *, may_synchronize: bool) -> Frame:
    """View a frame as (H, W, C), without copying it where possible.

    The range of a float frame on a GPU is checked only if `may_synchronize`, because reading it stalls the stream.
    """
    pixels: Tensor | Array
    if isinstance(frame, np.ndarray):
        pixels = _view_array(frame)
    elif isinstance(frame, Tensor):
        pixels = _view_tensor(frame)
    # No PIL image can exist unless its module is loaded.
    elif (pil := sys.modules.get("PIL.Image")) and isinstance(frame, pil.Image):
        plain = frame.mode in ("RGB", "RGBA", "L", "F", "I") or frame.mode.startswith("I;16")
        pixels, is_rgb = _view_array(np.asarray(frame if plain else frame.convert("RGB"))), True
    elif hasattr(frame, "__dlpack__"):
        pixels = _view_dlpack(frame)
    elif hasattr(frame, "__cuda_array_interface__"):
        pixels = _view_cuda_array(frame)
    elif frame is None:
        raise TypeError("frame is None, as when a file or camera could not be read; expected an image")
    else:
        raise TypeError(
            f"frame is a {type(frame).__name__}; expected a NumPy array, a torch tensor, a PIL image or DLPack"
        )

    if pixels.dtype not in PIXEL_TYPES:
        raise TypeError(
            f"frame holds {pixels.dtype}; expected uint8, uint16, floats in 0..1, or int16 with value_range"
        )
    shape = pixels.shape
    if 0 in shape:
        raise ValueError(f"frame is empty: its shape is {tuple(shape)}")
    if len(shape) == 2:
        pixels = pixels[:, :, None]
    elif len(shape) != 3 or shape[2] not in _CHANNEL_COUNTS:
        if len(shape) != 3 or shape[0] not in _CHANNEL_COUNTS:
            raise ValueError(f"frame has shape {tuple(shape)}; expected HxW, HxWxC or CxHxW with 1, 3 or 4 channels")
        pixels = pixels.swapaxes(0, 1).swapaxes(1, 2)

    if max(pixels.shape) > MAX_FRAME_SIDE:
        raise ValueError(
            f"frame is {pixels.shape[1]}x{pixels.shape[0]}; expected at most {MAX_FRAME_SIDE} pixels a side"
        )

    if value_range is None and PIXEL_TYPES[pixels.dtype] > PixelType.UINT16:
        _check_default_range(pixels, may_synchronize)
    return Frame(pixels, is_rgb, value_range)


def _view_array(frame: Array) -> Array:
    return np.asarray(frame) if frame.dtype.isnative else frame.astype(frame.dtype.newbyteorder("="))


def _view_tensor(frame: Tensor) -> Tensor:
    if frame.layout != torch.strided:
        raise TypeError(f"frame has the layout {frame.layout}; expected a dense tensor")
    return frame.detach() if frame.requires_grad else frame


def _view_dlpack(frame: Any) -> Tensor | Array:
    # On the host, NumPy also takes negative strides and read-only memory.
    if frame.__dlpack_device__()[0] == _DLPACK_HOST:
        return _view_array(np.from_dlpack(frame))
    return _view_tensor(from_dlpack(frame))


def _view_cuda_array(frame: Any) -> Tensor:
    tensor = torch.as_tensor(frame)
    # torch ignores the interface's stream, on which the frame may still be being written.
    if frame.__cuda_array_interface__.get("stream") is not None:
        torch.cuda.synchronize(tensor.device)
    return _view_tensor(tensor)


def _check_default_range(pixels: Tensor | Array, may_synchronize: bool) -> None:
    """Check about 16 by 16 pixels from all over an int16 or float frame."""
    advice = "or pass value_range=(low, high), the values of black and white"
    if PIXEL_TYPES[pixels.dtype] == PixelType.INT16:
        raise ValueError(f"frame holds {pixels.dtype}, which has no standard range; convert it, {advice}")
    values = pixels[:: pixels.shape[0] // 16 + 1, :: pixels.shape[1] // 16 + 1, :3]
    if isinstance(values, Tensor):
        if not (may_synchronize or values.is_cpu):
            return
        values = values.float().cpu().numpy()
    outliers = values[((values < _MIN_FLOAT) | (values > _MAX_FLOAT)) & np.isfinite(values)]
    if outliers.size:
        raise ValueError(
            f"frame holds the value {outliers[0]:g}; expected floats in 0..1: divide 0..255 by 255, {advice}"
        )


def check_box(box: Any, width: int, height: int, name: str = "box") -> Box:
    """Read x, y, w, h from a sequence, array or tensor, for a frame of this size."""
    values = box.tolist() if isinstance(box, np.ndarray | Tensor) else box
    if not isinstance(values, tuple | list):
        raise TypeError(f"{name} is {box!r}; expected four numbers: x, y, w, h")
    if len(values) != 4:
        raise ValueError(f"{name} is {box!r}; expected four numbers: x, y, w, h")
    values = [value.tolist() if isinstance(value, np.ndarray | Tensor) else value for value in values]
    if not all(isinstance(value, Real) for value in values):
        raise TypeError(f"{name} is {box!r}; expected four numbers: x, y, w, h")
    x, y, w, h = map(float, values)
    description = f"{name} is ({x:g}, {y:g}, {w:g}, {h:g})"
    if not all(map(math.isfinite, (x, y, w, h))):
        raise ValueError(f"{description}; expected finite numbers")
    if w < 1 or h < 1:
        raise ValueError(f"{description}; expected x, y, w, h in pixels, with a width and height of at least 1")
    if x >= width or y >= height or x + w <= 0 or y + h <= 0:
        raise ValueError(f"{description}, wholly outside the {width}x{height} frame")
    if max(w, h) > MAX_BOX_SCALE * max(width, height):
        raise ValueError(f"{description}, more than {MAX_BOX_SCALE} times the size of the {width}x{height} frame")
    return x, y, w, h


def check_mask(value: Any, width: int, height: int) -> Array | None:
    """Read a mask, which is true where `value` (H, W) is not 0. Return None if `value` is not such an array."""
    # A box may come as one row or one column.
    if not isinstance(value, np.ndarray | Tensor) or value.ndim != 2 or math.prod(value.shape) <= 4:
        return None
    if tuple(value.shape) != (height, width):
        raise ValueError(
            f"box has shape {tuple(value.shape)}; expected four numbers, or a mask of shape {height, width}"
        )
    values = value.detach().cpu().double().numpy() if isinstance(value, Tensor) else value
    if values.dtype.kind not in "biuf" or (values.dtype.kind == "f" and (values % 1).any()) or (values < 0).any():
        raise ValueError(f"the mask holds {value.dtype} values that are not 0 or a label; threshold it first")
    if not values.any():
        raise ValueError("the mask is empty; expected at least one pixel that is not 0")
    return values != 0


def check_point(value: Any, width: int, height: int) -> Array | None:
    """Read x, y. Return None if `value` is not two numbers."""
    values = value.tolist() if isinstance(value, np.ndarray | Tensor) else value
    if not (isinstance(values, tuple | list) and len(values) == 2 and all(isinstance(v, Real) for v in values)):
        return None
    if not (0 <= values[0] <= width and 0 <= values[1] <= height):
        raise ValueError(f"the point is {tuple(values)}, outside the {width}x{height} frame")
    return np.array(values, float)


def check_boxes(boxes: Any, frame_sizes: Iterable[tuple[int, int]]) -> Array:
    """Read (N, 4) boxes, each for the next width and height of `frame_sizes`."""
    values = boxes.tolist() if isinstance(boxes, np.ndarray | Tensor) else boxes
    if not isinstance(values, tuple | list):
        raise TypeError(f"boxes is {boxes!r}; expected an array or sequence of shape (N, 4)")
    pairs = enumerate(zip(values, frame_sizes, strict=False))
    return np.array([check_box(box, *size, f"boxes[{index}]") for index, (box, size) in pairs]).reshape(-1, 4)


def check_target_count(target_count: int, name: str = "the number of targets") -> None:
    if not isinstance(target_count, Integral):
        raise TypeError(f"{name} is {target_count!r}; expected an integer")
    if not 1 <= target_count <= MAX_TARGETS:
        raise ValueError(f"{name} is {target_count}; expected 1 to {MAX_TARGETS} in one tracker")


def check_metadata(timestamp: Any, motion: Any) -> tuple[float, bool, Array]:
    """Read a time in seconds and a shift or matrix, as the values of a `FRAME_METADATA` record."""
    if timestamp is None:
        timestamp = math.nan
    elif not isinstance(timestamp, Real):
        raise TypeError(f"timestamp is {timestamp!r}; expected a number of seconds")
    elif not math.isfinite(timestamp := float(timestamp)):
        raise ValueError(f"timestamp is {timestamp}; expected a finite number of seconds")
    return timestamp, motion is not None, _IDENTITY if motion is None else _check_homography(motion)


def _check_homography(motion: Any) -> Array:
    expected = "expected a shift (dx, dy), or a 2x3 or 3x3 matrix"
    try:
        values = np.array(motion.tolist() if isinstance(motion, Tensor) else motion, float)
    except (TypeError, ValueError):
        raise TypeError(f"motion is {motion!r}; {expected}") from None
    matrix = np.eye(3)
    if values.shape == (2,):
        matrix[:2, 2] = values
    elif values.shape in ((2, 3), (3, 3)):
        matrix[: len(values)] = values
    else:
        raise ValueError(f"motion has shape {values.shape}; {expected}")
    if not np.isfinite(matrix).all() or not np.linalg.det(matrix):
        raise ValueError(f"motion is {values.tolist()}; expected finite numbers, and a matrix that can be inverted")
    return matrix
