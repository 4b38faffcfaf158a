"""`tracker bench`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracker.cli.shared import Device, messages, output, parse_size, progress_bar, table
from tracker.config import PRESETS, Config

if TYPE_CHECKING:
    import torch

    from tracker.profiling.updates import Case, Clip

_SIZES = ["640x480", "1920x1080"]
_TARGETS = {"cpu": [1, 16], "cuda": [1, 16, 256]}
_SCENE_FRAMES, _VIDEO_FRAMES = 100, 600
_REFERENCE = "opencv-csrt"


def bench(
    preset: Annotated[list[str] | None, typer.Option(help="Repeatable. By default, all but segment.")] = None,
    size: Annotated[list[str] | None, typer.Option(metavar="WxH", help="The scene's size; repeatable.")] = None,
    targets: Annotated[list[int] | None, typer.Option(min=1, help="Targets in a batch; repeatable.")] = None,
    frames: Annotated[int | None, typer.Option(min=1, help="Updates timed for each row and sequence.")] = None,
    data: Annotated[Path | None, typer.Option(help="Time a benchmark's sequences instead of the scene.")] = None,
    device: Device = "auto",
    threads: Annotated[int, typer.Option(min=1, help="CPU threads, for torch and OpenCV alike.")] = 1,
    peers: Annotated[bool, typer.Option(help="Time OpenCV's trackers too.")] = True,
    warm_up: Annotated[bool, typer.Option(help="Call warm_up before each run.")] = True,
    lost: Annotated[float, typer.Option(min=0, max=1, help="The fraction of the scene's targets that vanish.")] = 0.0,
    calls: Annotated[bool, typer.Option("--calls", help="Also time the calls besides update.")] = False,
) -> None:
    """Measure speed beside OpenCV's trackers. Without --size, --targets or --data, survey every call and command."""
    sizes = [_parse_scene_size(text) for text in size or _SIZES]
    for name in preset or []:
        Config.preset(name)
    if data and (size or lost):
        raise ValueError("--size and --lost change the generated scene, so they do not go with --data")

    import cv2
    import torch

    from tracker.evaluation.running.peers import INSTALL_HINT, list_available_peers
    from tracker.inputs import check_device
    from tracker.profiling import updates

    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    chosen, surveying = check_device(device), not (size or targets or data or lost)
    presets, others = (
        preset or [name for name in PRESETS if name != "segment" and _is_usable(name)],
        list_available_peers() if peers else [],
    )
    cases = updates.plan_cases(presets, targets or ([1] if data else _TARGETS[chosen.type]), chosen, others)
    if surveying:
        inputs = updates.plan_survey(presets, chosen, others, frames or _SCENE_FRAMES)
    elif data:
        inputs = {data.resolve().name: (updates.load_benchmark_clips(data, frames), cases)}
    else:
        create_clip = partial(updates.create_crowd_clip, lost_fraction=lost) if lost else updates.create_scene_clip
        inputs = {f"{w}x{h}": ([create_clip(w, h, frames or _SCENE_FRAMES)], cases) for w, h in sizes}

    hardware = torch.cuda.get_device_name(chosen) if chosen.type == "cuda" else "CPU"
    output.print(f"{hardware}, {threads} thread(s), torch {torch.__version__}, OpenCV {cv2.__version__}")
    _print_updates(inputs, chosen, warm_up)
    if peers and not others:
        output.print(f"{INSTALL_HINT}.")
    if surveying or calls:
        _print_calls(presets, chosen)
        _print_detections(presets[0], chosen, frames or _SCENE_FRAMES)
    if surveying:
        _print_workload(presets[0])
        _print_commands(chosen, 6 * frames if frames else _VIDEO_FRAMES)


def _is_usable(preset: str) -> bool:
    from tracker import Tracker

    try:
        Tracker(preset, "cpu")
    except ValueError as error:
        messages.print(f"{preset} is left out: {error}", soft_wrap=True)
        return False
    return True


def _print_updates(inputs: "dict[str, tuple[list[Clip], list[Case]]]", device: "torch.device", warm_up: bool) -> None:
    from tracker.profiling.updates import time_cases

    rows = table(["Input", "Tracker"], ["Targets", "Mean", "Median", "p99", "Per sec", "x CSRT"])
    # A bar that redraws in the background would disturb the timings.
    with progress_bar(background=False) as progress:
        task = progress.add_task("Timing", total=sum(len(clips) * len(cases) for clips, cases in inputs.values()))
        for label, (clips, cases) in inputs.items():
            timings = time_cases(
                cases, clips, device, lambda: progress.update(task, advance=1, refresh=True), warm_up=warm_up
            )
            reference = next((timing.mean for case, timing in timings.items() if case.name == _REFERENCE), None)
            for case, timing in timings.items():
                each = timing.mean / case.targets
                times = (f"{value:.3f}" for value in (timing.mean, timing.median, timing.p99))
                speed = f"{1000 / each:,.0f}", f"{reference / each:.1f}" if reference else "-"
                rows.add_row(label, case.name + "*" * case.resident, str(case.targets), *times, *speed)
            rows.add_section()
    output.print(rows)
    output.print("Times are milliseconds for one update of all targets; the last two columns are per target.")
    if any(case.resident for _, cases in inputs.values() for case in cases):
        output.print("* with frames that are tensors on the tracker's device.")


def _print_workload(preset: str) -> None:
    from tracker.profiling.operations import time_operations
    from tracker.profiling.workload import measure_workload

    for title, unit, values in (
        (f"{preset} on the CPU, by operation", "Microseconds a frame", time_operations(PRESETS[preset])),
        (f"What {preset} asks of a GPU", "Value", measure_workload(PRESETS[preset])),
    ):
        rows = table([title], [unit])
        for label, value in values.items():
            rows.add_row(label, f"{value:.2f}")
        output.print("", rows, sep="\n")


def _print_calls(presets: list[str], device: "torch.device") -> None:
    from tracker.profiling.calls import time_calls

    timings = {preset: time_calls(preset, device) for preset in presets}
    rows = table(["Milliseconds"], [*timings[presets[0]]])
    for preset, times in timings.items():
        rows.add_row(preset, *(f"{value:.1f}" for value in times.values()))
    output.print("", rows, sep="\n")


def _print_detections(preset: str, device: "torch.device", frames: int) -> None:
    from tracker.profiling.detections import time_detections

    rows = table([f"DetectionTracker with {preset}, 1080p, a detector on every fifth frame"], ["Milliseconds"])
    for label, value in time_detections(preset, device, frames).items():
        rows.add_row(label, f"{value:.2f}")
    output.print("", rows, sep="\n")


def _print_commands(device: "torch.device", frames: int) -> None:
    from tracker.profiling.calls import time_commands

    rows = table(["default on a 1080p video"], ["Milliseconds a frame"])
    for label, value in time_commands(1920, 1080, frames, device):
        rows.add_row(label, f"{value:.2f}")
    output.print("", rows, sep="\n")


def _parse_scene_size(text: str) -> tuple[int, int]:
    width, height = parse_size(text, "--size")
    if not 64 <= height <= width <= 8192:
        raise ValueError(f"--size is {text!r}; expected a landscape size such as 1280x720, with sides of 64 to 8192")
    return width, height
