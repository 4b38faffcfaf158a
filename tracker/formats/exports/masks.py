"""Masks as in DAVIS: a palette PNG for each frame, whose indices are the objects' ids."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from tracker.formats.atomic import write_atomically
from tracker.formats.exports.base import Exporter, Recording, TrackedFrame

# DAVIS reserves the last index.
MAX_MASK_ID = 254
# Steps that are odd give every index its own color, and index 0 black.
_PALETTE = (np.arange(256)[:, None] * [197, 89, 151] % 256).astype(np.uint8).tobytes()


class MaskExporter(Exporter):
    """Where masks overlap, the more confident one wins."""

    def __init__(self, path: Path, recording: Recording) -> None:
        super().__init__(recording)
        self._path = path

    def write_frame(self, frame: TrackedFrame) -> None:
        labels, output = np.zeros(self.recording.frame_size[::-1], np.uint8), io.BytesIO()
        for item in sorted(frame.objects, key=lambda item: item.confidence):
            if item.id > MAX_MASK_ID:
                raise ValueError(f"a target's id is {item.id}, but {self._path} holds ids up to {MAX_MASK_ID}")
            if item.mask:
                item.mask.paint(labels, item.id)
        image = Image.fromarray(labels)
        image.putpalette(_PALETTE)
        image.save(output, "PNG")
        write_atomically(self._path / f"{Path(frame.image_name).stem}.png", output.getvalue())

    def close(self) -> None:
        pass
