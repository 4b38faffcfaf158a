"""`tracker webcam`."""

from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tracker.cli.output_paths import check_mask_exports, check_outputs
from tracker.cli.shared import (
    Device,
    Exports,
    Preset,
    Settings,
    ValueRange,
    interruptible,
    make_config,
    messages,
    parse_box,
    parse_value_range,
)
from tracker.startup import prepare_process

_POLL_SECONDS = 0.015


def webcam(
    source: Annotated[str, typer.Argument(help="A camera's number, a video file or a stream's address.")] = "0",
    box: Annotated[
        list[str] | None, typer.Option(metavar="X,Y,W,H", help="A target to start with; repeatable.")
    ] = None,
    record: Annotated[Path | None, typer.Option(help="A video to record from the start.")] = None,
    out: Exports = None,
    loop: Annotated[bool, typer.Option(help="Play a video file again and again.")] = False,
    preset: Preset = "default",
    device: Device = "auto",
    settings: Settings = None,
    value_range: ValueRange = None,
) -> None:
    """Track live in a window. Drag to add a target; the window lists the keys."""
    config, boxes = make_config(preset, settings), [parse_box(text) for text in box or []]
    limits = parse_value_range(value_range)

    prepare_process()
    from tracker.formats.exports import Export
    from tracker.formats.exports.base import Recording
    from tracker.media.camera import Camera
    from tracker.media.drawing import estimate_value_range
    from tracker.webcam.session import Session
    from tracker.window.window import Window

    exports = [Export.parse(text) for text in out or []]
    check_outputs([Path(source)] if Path(source).is_file() else [], exports, record)
    check_mask_exports(exports, config)
    with ExitStack() as stack:
        camera = stack.enter_context(closing(Camera(source, loop=loop)))
        window, image = stack.enter_context(closing(Window("use `tracker track`"))), camera.first_frame.image
        notify, limits = partial(messages.print, soft_wrap=True), limits or estimate_value_range(image)
        session = Session(preset, config, device, image, camera.fps, notify, limits)
        for start_box in boxes:
            session.add_target(start_box)
        recording = Recording(camera.name, (image.shape[1], image.shape[0]), 0, [])
        session.exporters = [stack.enter_context(closing(export.open(recording))) for export in exports]
        stack.callback(session.close)
        if record:
            session.start_recording(record)
        window.connect(session)
        for _ in interruptible(iter(lambda: session.is_open and not camera.has_ended, False)):
            # Events come first, so that a drag lands on the frame that was on the screen.
            has_events, camera.is_paused = window.handle_events(), session.is_paused
            if frame := camera.take_frame(_POLL_SECONDS):
                session.track_frame(frame)
            if frame or has_events:
                window.show_view()
    if camera.has_ended:
        messages.print(f"{camera.name} has ended.", soft_wrap=True)
