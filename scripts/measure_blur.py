"""How much of the true masks `--blur` covers: `python scripts/measure_blur.py ROOT [--preset P]`."""

from pathlib import Path

import numpy as np
import typer

from tracker import Result, Tracker
from tracker.annotation.blur import Blur
from tracker.cli.tracker_options import parse_preset
from tracker.evaluation.datasets.discovery import open_benchmark
from tracker.evaluation.rasters import expand_raster, rasterize_region
from tracker.formats.exports.base import TrackedObject
from tracker.formats.regions import encode_mask


def main(root: Path, preset: str = "default", fps: float = 24) -> None:
    covered_fractions, area_ratios, tracker = [], [], Tracker(parse_preset(preset, [], "auto", None)[1].config)
    for sequence in open_benchmark(root).sequences:
        blur, size, box = Blur(), sequence.frame_size, tuple(sequence.truth.boxes[0])
        # Blurring changes every pixel of a checkerboard.
        checkerboard = np.dstack([np.indices(size[::-1]).sum(0) % 2 * 255] * 3).astype(np.uint8)
        for index, frame in enumerate(sequence.frames.read(range(len(sequence)))):
            if not index:
                tracker.init(frame, box)
            result = tracker.update(frame) if index else Result(box, 1, True, mask=tracker.get_mask())
            item = TrackedObject(1, "", result.box, result.confidence, result.visible, mask=encode_mask(result.mask))
            blur.hide_objects(image := checkerboard.copy(), index / fps, [item])
            cover, mask = (
                (image != checkerboard)[..., 0],
                expand_raster(rasterize_region(sequence.masks, index, size), size),
            )
            if mask.any():
                covered_fractions.append(cover[mask].mean())
                area_ratios.append(cover.sum() / sequence.truth.boxes[index, 2:].prod())
        print(f"{sequence.name}: {np.mean(np.array(covered_fractions[-len(sequence) :]) >= 0.99):.1%}")
    fraction = np.mean(np.array(covered_fractions) >= 0.99)
    print(f"99% of the mask is covered in {fraction:.1%} of {len(area_ratios)} frames")
    print(f"The median cover has {np.median(area_ratios):.1f} times the true box's area")


if __name__ == "__main__":
    typer.run(main)
