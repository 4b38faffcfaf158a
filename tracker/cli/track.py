"""`tracker track`."""

import sys
from contextlib import ExitStack, closing
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracker.annotation import Direction
from tracker.cli.output_paths import check_mask_exports, check_outputs
from tracker.cli.shared import (
    Device,
    Exports,
    Preset,
    Settings,
    ValueRange,
    interruptible,
    make_config,
    make_detection_config,
    messages,
    parse_size,
    parse_value_range,
    progress_bar,
)
from tracker.startup import prepare_process

if TYPE_CHECKING:
    from tracker.annotation.outputs import Outputs
    from tracker.media.source import Source

_TARGETS, _OUTPUT = {"rich_help_panel": "Targets"}, {"rich_help_panel": "Output"}
_BLUR_OPTIONS = {"start_score": 0.0, "confirm_score": 0.0}
_POSITION = {"metavar": "FRAME|TIME", **_TARGETS}


def _option(text: str, style: dict[str, str], **rules: object) -> object:
    return typer.Option(help=text, **style, **rules)  # type: ignore[call-overload]


def track(
    source: Annotated[Path, typer.Argument(help="A video, a directory of images in natural order, or a ROS bag.")],
    box: Annotated[
        list[str] | None,
        _option(
            "A target, in pixels from 0. Repeatable. Without any, a window opens.",
            _TARGETS,
            metavar="[LABEL=]X,Y,W,H[@FRAME|TIME]",
        ),
    ] = None,
    keyframes: Annotated[Path | None, _option("A CSV file of boxes: frame,id,label,x,y,w,h.", _TARGETS)] = None,
    detections: Annotated[
        Path | None,
        _option("A detector's boxes, to give ids: MOTChallenge .txt, COCO .json or YOLO directory.", _TARGETS),
    ] = None,
    start: Annotated[str | None, _option("The first frame, such as 120, 4s or 1:02.5.", _POSITION)] = None,
    end: Annotated[str | None, _option("The last frame.", _POSITION)] = None,
    direction: Annotated[Direction | None, _option("From each box: forward, or both in the window.", _TARGETS)] = None,
    review: Annotated[bool, _option("Open the window on the given boxes too.", _TARGETS)] = False,
    out: Exports = None,
    video: Annotated[Path | None, _option("A video to write, with the boxes drawn in.", _OUTPUT)] = None,
    blur: Annotated[bool, _option("Hide the targets in the video, instead of drawing boxes.", _OUTPUT)] = False,
    follow: Annotated[
        str | None, _option("Make the video a crop that follows a target.", _OUTPUT, metavar="WxH")
    ] = None,
    topic: Annotated[
        str | None, typer.Option(help="The topic to read from a bag that has several with images.")
    ] = None,
    preset: Preset = "default",
    device: Device = "auto",
    settings: Settings = None,
    value_range: ValueRange = None,
) -> None:
    """Follow objects through a video. Write their boxes, or a video that shows, hides or follows them."""
    config, options = (
        make_detection_config(preset, settings or []) if detections else (make_config(preset, settings), {})
    )
    limits = parse_value_range(value_range)
    crop_size = parse_size(follow, "--follow") if follow else None
    if (blur or follow) and not video:
        raise ValueError(f"{'--blur' if blur else '--follow'} changes the video, so it needs --video FILE")
    if detections and (box or keyframes or review or direction):
        raise ValueError(
            "--detections chooses the targets, so it goes with no --box, --keyframes, --review or --direction"
        )

    prepare_process()
    from tracker import DetectionTracker, MultiTracker
    from tracker.annotation.follow import FollowingCrop
    from tracker.annotation.outputs import OutputOptions, Outputs
    from tracker.cli.track_options import parse_frames, plan_box_run, plan_detection_run
    from tracker.formats.exports import Export
    from tracker.formats.exports.base import Recording
    from tracker.media.drawing import estimate_value_range
    from tracker.media.sources import open_source

    exports, clip = [Export.parse(text) for text in out or []], open_source(source, topic)
    check_outputs([*clip.files, *filter(None, [keyframes, detections])], exports, video)
    check_mask_exports(exports, config)
    limits, frames = limits or estimate_value_range(clip.first_frame.image), parse_frames(clip, start, end)
    create_tracker = partial(MultiTracker, config, device, value_range=limits)
    create_crop = partial(FollowingCrop, crop_size, clip.frame_size) if crop_size else lambda _: None
    # These refuse a bad device or size before the user has done any work in the window.
    used_device, _ = create_tracker().device, create_crop(None)
    if detections:
        # To fail safe, every detection is covered at once.
        options = _BLUR_OPTIONS | options if blur else options
        run = plan_detection_run(
            clip, frames, detections, DetectionTracker(config, device, value_range=limits, **options)
        )
    else:
        run = plan_box_run(clip, frames, box or [], keyframes, direction, create_tracker, limits, review=review)

    check_mask_exports(exports, config, run.ids)
    recording = Recording(source.name, clip.frame_size, len(clip), run.labels, run.is_single_object)
    with ExitStack() as stack:
        outputs = Outputs(
            OutputOptions(exports, video, blur, create_crop(run.first_box), limits), clip, recording, stack
        )
        progress = stack.enter_context(progress_bar(shown=bool(exports) or not sys.stdout.isatty()))
        advance = partial(progress.advance, progress.add_task("Tracking", total=run.step_count))
        for frame, objects in interruptible(stack.enter_context(closing(run.track_frames(advance)))):
            outputs.write_frame(frame, objects)
    messages.print(f"Tracked {outputs.frame_count} frames with {preset} on {used_device}.")
    _report_problems(clip, outputs, blur)


def _report_problems(source: "Source", outputs: "Outputs", is_blurred: bool) -> None:
    lines = [
        f"Target {key} was lost in frames {_format_ranges(own)}." for key, own in sorted(outputs.lost_frames.items())
    ]
    if is_blurred and lines:
        lines.append("warning: check those frames before sharing the video; a lost target may not be covered")
    if source.damaged_frames:
        lines.append(
            f"warning: {source.path} is damaged, and lacks frames {_format_ranges(sorted(source.damaged_frames))}"
        )
    if source.is_truncated:
        lines.append(f"warning: {source.path} is cut short, and ends before the last frame that it declares")
    for line in lines:
        messages.print(line, soft_wrap=True)


def _format_ranges(indices: list[int]) -> str:
    runs = ([index for _, index in run] for _, run in groupby(enumerate(indices), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
