"""`tracker demo`."""

import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from tracker.cli.shared import Device, Preset, Settings, interruptible, make_config, output, progress_bar
from tracker.startup import prepare_process


def demo(
    out: Annotated[Path, typer.Option("--out", "--video", help="The video to write.")] = Path("demo.mp4"),
    frames: Annotated[int, typer.Option(min=2, help="The scene's length.")] = 300,
    preset: Preset = "default",
    device: Device = "auto",
    settings: Settings = None,
) -> None:
    """Track a generated scene, write a video of the box and its maps, and print accuracy and speed."""
    prepare_process()
    import numpy as np

    from tracker import Result, Tracker
    from tracker.evaluation.metrics import compute_metrics
    from tracker.media.drawing import draw_with_maps
    from tracker.media.scene import Scene
    from tracker.media.source import VideoProperties
    from tracker.media.writer import VideoWriter

    tracker, scene = Tracker(make_config(preset, settings), device), Scene()
    result = Result(scene.box(0), 1.0, True)
    boxes, seconds = [], []
    with progress_bar() as progress, closing(VideoWriter(out, VideoProperties())) as writer:
        for index in interruptible(progress.track(range(frames), description="Tracking")):
            frame = scene.frame(index)
            if index == 0:
                tracker.init(frame, result.box)
            else:
                start_time = time.perf_counter()
                result = tracker.update(frame)
                seconds.append(time.perf_counter() - start_time)
            boxes.append(result.box)
            writer.write(draw_with_maps(frame, result, tracker.attention_map(), tracker.response_map()))

    scores = compute_metrics(np.array(boxes), np.array([scene.box(index) for index in range(frames)]))
    median = np.median(seconds)
    output.print(f"Accuracy: AUC {scores.auc:.3f}, precision {scores.precision:.3f} over {frames} frames")
    output.print(f"Speed: {median * 1000:.2f} ms a frame (median), {1 / median:.0f} fps, {preset} on {tracker.device}")
    output.print(f"Video: {out}", soft_wrap=True)
