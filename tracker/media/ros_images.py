"""Turning ROS image messages into frames, without cv_bridge. The messages may be rclpy's or rosbags'."""

from typing import Any

import cv2
import numpy as np

from tracker.media.images import decode_image
from tracker.result import Array

# Each encoding's type, values a pixel, and conversion to BGR. Those that state no order are taken for BGR.
_ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    "16SC1": ("i2", 1, None),
    "32FC1": ("f4", 1, None),
    "32FC3": ("f4", 3, None),
    **dict.fromkeys(("uyvy", "yuv422"), ("u1", 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuyv", "yuv422_yuy2"), ("u1", 2, cv2.COLOR_YUV2BGR_YUYV)),
    "nv12": ("u1", 1, cv2.COLOR_YUV2BGR_NV12),
    "nv21": ("u1", 1, cv2.COLOR_YUV2BGR_NV21),
    "nv24": ("u1", 1, None),
}
for _bits, _type in ((8, "u1"), (16, "u2")):
    _ENCODINGS |= {f"{_bits}UC{count}": (_type, count, None) for count in (1, 3, 4)}
    _ENCODINGS |= {f"{name}{_bits}": (_type, count, None) for name, count in (("mono", 1), ("bgr", 3), ("bgra", 4))}
    _ENCODINGS |= {f"rgb{_bits}": (_type, 3, cv2.COLOR_RGB2BGR), f"rgba{_bits}": (_type, 4, cv2.COLOR_RGBA2BGR)}
    _ENCODINGS |= {
        f"bayer_{order.lower()}{_bits}": (_type, 1, getattr(cv2, f"COLOR_Bayer{order}2BGR"))
        for order in ("RGGB", "BGGR", "GBRG", "GRBG")
    }
# These have a plane of color after that of brightness, which makes this many times the rows.
_ROW_FACTORS = {"nv12": 1.5, "nv21": 1.5, "nv24": 3}


def seconds(header: Any) -> float:
    return float(header.stamp.sec + header.stamp.nanosec / 1e9)


def to_frame(message: Any) -> Array:
    """The BGR, BGRA or grey frame (H, W, C) in a sensor_msgs Image or CompressedImage. It is a view where it can be."""
    data = np.frombuffer(message.data, np.uint8)
    if not hasattr(message, "encoding"):
        return decode_image(data, f"the CompressedImage of format {message.format!r}")
    if message.encoding not in _ENCODINGS:
        raise ValueError(f"the Image's encoding is {message.encoding!r}; expected one of {', '.join(_ENCODINGS)}")
    kind, count, conversion = _ENCODINGS[message.encoding]
    dtype = np.dtype(kind).newbyteorder(">" if message.is_bigendian else "<")
    rows = int(message.height * _ROW_FACTORS.get(message.encoding, 1))
    used = message.width * count * dtype.itemsize
    if not (0 < used <= message.step and 0 < rows * message.step <= data.size):
        size = f"{message.width}x{message.height} {message.encoding}"
        raise ValueError(f"the {size} Image has a step of {message.step} and {data.size} bytes, which do not fit it")
    if message.encoding == "nv24":
        return _convert_nv24(data[: rows * message.step], message.width, message.height)
    frame = data[: rows * message.step].reshape(rows, -1)[:, :used].view(dtype).reshape(rows, -1, count)
    frame = frame.astype(kind, copy=False)
    try:
        return frame if conversion is None else cv2.cvtColor(frame, conversion)
    except cv2.error:
        raise ValueError(f"a {message.encoding} Image cannot be {message.width}x{message.height}") from None


def _convert_nv24(data: Array, width: int, height: int) -> Array:
    """The plane of U, V pairs has twice the step. OpenCV lacks this conversion, so each pixel is doubled into YUYV."""
    brightness = data[: len(data) // 3].reshape(height, -1)[:, :width]
    u, v = data[len(data) // 3 :].reshape(height, -1, 2)[:, :width].transpose(2, 0, 1)
    return cv2.cvtColor(np.dstack([brightness, u, brightness, v]).reshape(height, -1, 2), cv2.COLOR_YUV2BGR_YUYV)[
        :, ::2
    ]
