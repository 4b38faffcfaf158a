"""Serving vot-toolkit over TraX 4, on standard input and output."""

from pathlib import Path
from typing import Any

import numpy as np
import trax

from tracker import Tracker
from tracker.evaluation.rasters import Raster, Size, expand_raster
from tracker.media.images import read_image
from tracker.result import Array, Box


def serve(tracker: Tracker) -> None:
    """Answer requests until the toolkit quits. It may start the tracker any number of times."""
    has_masks = bool(tracker.config.mask_size)
    with trax.Server([trax.Region.MASK if has_masks else trax.Region.RECTANGLE], [trax.Image.PATH]) as server:
        while (request := server.wait()).type != trax.TraxStatus.QUIT:
            frame = read_image(Path(request.image[trax.ImageChannel.COLOR].path()))
            if request.type == trax.TraxStatus.INITIALIZE:
                region = request.objects[0][0]
                tracker.init(frame, _read_prompt(region, (frame.shape[1], frame.shape[0])))
                # vot-toolkit 0.9 would store a confidence here, and score the frame as a confident miss.
                properties = {}
            else:
                result = tracker.update(frame)
                region = (
                    trax.Rectangle.create(*result.box)
                    if result.mask is None
                    else trax.Mask.create(result.mask.view(np.uint8))
                )
                properties = {"confidence": result.confidence}
            server.status([(region, properties)])


def _read_prompt(region: Any, frame_size: Size) -> Array | Box:
    if region.type == trax.Region.MASK:
        (left, top), pixels = region.offset(), region.array() > 0
        raster = Raster(left, top, left + pixels.shape[1], top + pixels.shape[0], pixels)
        return expand_raster(raster.crop(0, 0, *frame_size), frame_size)
    x, y, width, height = region.bounds()
    # The bounds of a mask one pixel wide have no width.
    return x, y, max(width, 1), max(height, 1)
