"""Reading image files as frames."""

import os
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from tracker.media.source import DEFAULT_FPS, Source
from tracker.result import Array

_TIFF_SUFFIXES = (".tif", ".tiff")
IMAGE_SUFFIXES = (".bmp", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", *_TIFF_SUFFIXES, ".webp")
_INTEGER, _DECIMAL = re.compile(r"(\d+)"), re.compile(r"((?<![a-z\d.])\d+\.\d+(?![\d.])|\d+)")
_READ_FLAGS = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
# Finding a page takes time in proportion to its index, so this many are decoded at once.
_PAGE_CHUNK = 8


def get_natural_key(name: str, number: re.Pattern[str] = _INTEGER) -> tuple[list[str | Decimal], str]:
    """Sorts `2.jpg` before `10.jpg`, and `a.jpg` before `a (2).jpg`, whatever the letter case."""
    parts = number.split(os.path.splitext(name.casefold())[0])  # noqa: PTH122 (a Path for each file is slow)
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)], name


def list_image_names(directory: Path) -> list[str]:
    """Return a directory's images in natural order, without hidden files.

    Numbers such as 100.04 are decimals, unless that makes two names equal, as with 1.1 and 1.10.
    """
    with os.scandir(directory) as entries:
        names = [e.name for e in entries if e.name.lower().endswith(IMAGE_SUFFIXES) and not e.name.startswith(".")]
    keys = [get_natural_key(name, _DECIMAL) for name in names]
    if len({tuple(parts) for parts, _ in keys}) < len(keys):
        keys = list(map(get_natural_key, names))
    return [name for _, name in sorted(keys)]


def read_image(path: Path) -> Array:
    return decode_image(np.fromfile(path, np.uint8), str(path))


def decode_image(data: Array, name: str) -> Array:
    """Return BGR, at the file's own bit depth."""
    image = cv2.imdecode(data, _READ_FLAGS) if data.size else None
    if image is None:
        raise ValueError(f"{name} is not a readable image")
    return expand_channels(image)


def expand_channels(image: Array) -> Array:
    """Return three channels, in a type that the tracker takes."""
    image = image.astype(np.float32) if image.dtype in (np.int8, np.int32, np.uint32) else image
    return cv2.merge([image] * 3) if image.ndim == 2 or image.shape[2] == 1 else image


def _count_pages(path: Path) -> int:
    if path.suffix.lower() not in _TIFF_SUFFIXES:
        return 1
    try:
        with Image.open(path) as image:
            return int(getattr(image, "n_frames", 1))
    except (OSError, SyntaxError, TypeError):  # Decoding reports the file if OpenCV cannot read it either.
        return 1


class ImageFiles(Source):
    """Each page of each of `files` is a frame."""

    def __init__(self, path: Path, files: list[Path]) -> None:
        self._page_counts = {file: _count_pages(file) for file in files}
        self._pages = [(file, page) for file, count in self._page_counts.items() for page in range(count)]
        super().__init__(path, files, np.arange(len(self._pages)) / DEFAULT_FPS)

    def describe_frame(self, index: int) -> str:
        return f"{self._pages[index][0]}, frame {index}"

    def get_file_name(self, index: int) -> str | None:
        file, _ = self._pages[index]
        return file.name if self._page_counts[file] == 1 else None

    def _decode(self, indices: range) -> Iterator[tuple[int, Array]]:
        index = indices.start
        while index < indices.stop:
            file, page = self._pages[index]
            count = min(self._page_counts[file] - page, indices.stop - index, _PAGE_CHUNK)
            images = [read_image(file)] if self._page_counts[file] == 1 else _read_pages(file, page, count)
            yield from enumerate(images, index)
            index += count


def _read_pages(path: Path, first: int, count: int) -> list[Array]:
    _, images = cv2.imdecodemulti(np.memmap(path, mode="r"), _READ_FLAGS, range=(first, first + count))
    if len(images) < count:
        raise ValueError(f"{path} has an unreadable page {first + len(images) + 1}")
    return list(map(expand_channels, images))
