"""The options of `tracker track` that choose frames and targets, and the window that can replace them."""

import shlex
import sys
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import typer

from tracker import DetectionTracker, MultiTracker
from tracker.annotation import Direction
from tracker.annotation.detections import track_detections
from tracker.annotation.editor import Editor
from tracker.annotation.targets import Target, format_keyframes, parse_position, read_keyframes
from tracker.annotation.tracking import Job, count_steps, track_job
from tracker.cli.shared import interruptible, messages, parse_box
from tracker.formats.atomic import write_atomically
from tracker.formats.detections import FrameNames, read_detection_file
from tracker.formats.exports.base import TrackedObject
from tracker.inputs import check_box
from tracker.media.source import Source, SourceFrame
from tracker.result import Box
from tracker.window.window import Window

_POLL_SECONDS = 0.01
_TARGET_OPTIONS = "--box", "--keyframes", "--direction"


@dataclass(frozen=True)
class Run:
    """`track_frames` takes a function, and calls it `step_count` times. `first_box` is the first target's, if known."""

    track_frames: Callable[[Callable[[], object]], Generator[tuple[SourceFrame, list[TrackedObject]]]]
    step_count: int
    labels: list[str]
    first_box: Box | None = None
    ids: tuple[int, ...] = ()
    is_single_object: bool = False


def plan_box_run(
    source: Source,
    frames: range,
    boxes: list[str],
    keyframes: Path | None,
    direction: Direction | None,
    create_tracker: Callable[[], MultiTracker],
    value_range: tuple[float, float] | None,
    *,
    review: bool,
) -> Run:
    targets = parse_targets(source, frames, boxes, keyframes, frames[-1 if direction is Direction.BACKWARD else 0])
    needs_window = review or not (boxes or keyframes)
    job = Job(
        source, frames, targets, direction or (Direction.BOTH if needs_window else Direction.FORWARD), create_tracker
    )
    if needs_window and not edit_job(job, value_range):
        messages.print("Nothing was written.")
        raise typer.Exit(1)
    labels = [target.label for target in targets.values()]
    first_box = next((box for _, box in sorted(targets[min(targets)].keyframes.items()) if box), None)
    return Run(
        partial(track_job, job), count_steps(job), labels, first_box, tuple(targets), is_single_object=labels == [""]
    )


def plan_detection_run(source: Source, frames: range, path: Path, tracker: DetectionTracker) -> Run:
    names = FrameNames(
        source.path.resolve().stem, source.frame_size, list(map(source.get_file_name, range(len(source))))
    )
    detections = read_detection_file(path, names)
    if detections.has_ranked_scores:
        messages.print(
            f"{path} has scores outside 0 to 1, so each is replaced by its rank in the file.", soft_wrap=True
        )
    labels = [label for _, label in sorted(detections.labels.items())]
    return Run(partial(track_detections, source, frames, detections, tracker), len(frames), labels)


def parse_frames(source: Source, start: str | None, end: str | None) -> range:
    first = parse_position(start, "--start", source) if start else 0
    last = parse_position(end, "--end", source) if end else len(source) - 1
    if last < first:
        raise ValueError(f"--end is frame {last}, before --start, frame {first}; to go back, add --direction backward")
    return range(first, last + 1)


def parse_targets(
    source: Source, frames: range, boxes: list[str], keyframes: Path | None, default_index: int
) -> dict[int, Target]:
    """Return the targets by id. Those of `boxes` count from 1."""
    targets = {}
    for target_id, text in enumerate(boxes, 1):
        label, _, rest = text.rpartition("=")
        box, has_position, position = rest.partition("@")
        index = parse_position(position, f"the frame of --box {text}", source) if has_position else default_index
        targets[target_id] = Target(label.strip(), {index: parse_box(box)})
    if keyframes:
        read_keyframes(keyframes, targets)
        if not any(any(target.keyframes.values()) for target in targets.values()):
            raise ValueError(f"{keyframes} holds no boxes")
    for target_id, target in targets.items():
        for index, given_box in target.keyframes.items():
            try:
                if index not in frames:
                    raise ValueError(f"expected a frame from {frames.start} to {frames[-1]}")
                if given_box:
                    check_box(given_box, *source.frame_size)
            except ValueError as error:
                raise ValueError(f"target {target_id} in frame {index}: {error}") from None
    return targets


def edit_job(job: Job, value_range: tuple[float, float] | None) -> bool:
    """Let the user change `job.targets` in a window. Return whether they accepted the result."""
    with closing(Window("pass --box X,Y,W,H")) as window:

        def refresh_window() -> None:
            window.handle_events()
            window.show_view()

        editor = Editor(job, value_range, refresh_window)
        window.connect(editor)
        try:
            window.show_view()
            for _ in interruptible(iter(lambda: editor.is_open, False)):
                if window.handle_events() | editor.advance_playback():
                    window.show_view()
                else:
                    time.sleep(_POLL_SECONDS)
        finally:
            # The user's boxes outlive a window that was closed or failed.
            if job.targets:
                messages.print(f"To repeat this run: {_format_command(job)}", soft_wrap=True)
    return editor.is_accepted


def _format_command(job: Job) -> str:
    """Corrections are saved to a new keyframe file in the current directory."""
    words, arguments = ["tracker"], iter(sys.argv[1:])
    for word in arguments:
        if word in _TARGET_OPTIONS:
            next(arguments)
        elif word != "--review" and word.partition("=")[0] not in _TARGET_OPTIONS:
            words.append(word)
    targets = job.targets
    if list(targets) == list(range(1, len(targets) + 1)) and all(len(t.keyframes) == 1 for t in targets.values()):
        for target in targets.values():
            ((index, box),) = target.keyframes.items()
            words += ["--box", f"{target.label}{'=' * bool(target.label)}{','.join(map(str, box or ()))}@{index}"]
    else:
        stem = f"{job.source.path.resolve().stem}-keyframes"
        path = next(p for n in count(1) if not (p := Path(f"{stem}{f'-{n}' * (n > 1)}.csv")).exists())
        write_atomically(path, format_keyframes(targets))
        words += ["--keyframes", str(path)]
    return shlex.join([*words, "--direction", job.direction])
