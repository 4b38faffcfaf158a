"""`tracker eval` on a directory with MOTChallenge's layout."""

from pathlib import Path

from tracker.cli.shared import make_detection_config, output, parse_settings, progress_bar
from tracker.cli.tables import finish_evaluation, print_table
from tracker.cli.tracker_options import check_unique_names, split_option
from tracker.evaluation.multi_object.leaderboard import MotLeaderboard
from tracker.evaluation.multi_object.running import ResultDirectory, run_trackers
from tracker.evaluation.multi_object.scoring import check_trackeval, score_results
from tracker.evaluation.multi_object.sequences import MotSequence, open_sequence
from tracker.evaluation.multi_object.specs import PEER_CLASSES, DetectionSpec, MotSpec, RoboflowSpec
from tracker.evaluation.running.pools import open_pool
from tracker.evaluation.running.runner import RunOptions
from tracker.evaluation.running.specs import PresetSpec
from tracker.evaluation.store.result_store import REPORT_FILE, open_store


def parse_trackers(
    presets: list[str], settings: list[str], peers: list[str], device: str, value_range: tuple[float, float] | None
) -> dict[str, MotSpec]:
    specs: dict[str, MotSpec] = {}
    for parts in map(split_option, presets):
        config, options = make_detection_config(parts[0], settings + parts[1:])
        specs[",".join(parts)] = DetectionSpec(PresetSpec(config, device, value_range), options)
    for parts in map(split_option, peers):
        if (name := parts[0].lower()) not in PEER_CLASSES:
            raise ValueError(f"--peer is {parts[0]!r}; on MOTChallenge, expected one of {', '.join(PEER_CLASSES)}")
        specs[",".join([name, *parts[1:]])] = RoboflowSpec(name, parse_settings(parts[1:], "an argument"))
    return specs


def open_sequences(directories: list[Path], names: list[str], detections: Path | None) -> list[MotSequence]:
    by_name = {directory.resolve().name.lower(): directory for directory in directories}
    if unknown := [name for name in names if name.lower() not in by_name]:
        raise ValueError(f"there is no sequence {unknown[0]!r}; expected one of {', '.join(by_name)}")
    directories = [by_name[name] for name in dict.fromkeys(map(str.lower, names))] or directories
    if detections and not (detections.is_dir() or (detections.is_file() and len(directories) == 1)):
        raise ValueError(
            f"--detections is {detections}; expected a directory with NAME.txt, or a file for one sequence"
        )
    return [open_sequence(directory, detections) for directory in directories]


def evaluate_mot(
    root: Path,
    sequences: list[MotSequence],
    specs: dict[str, MotSpec],
    stored_paths: list[Path],
    interval: int,
    options: RunOptions,
    scheduler: str | None,
    output_directory: Path,
    *,
    report: bool,
) -> None:
    check_trackeval()
    stored_paths = [path.resolve() for path in stored_paths]
    check_unique_names([*specs, *(path.name for path in stored_paths)])
    input_paths = [root, *stored_paths, *(p for s in sequences for p in (s.frames.path, s.detection_path))]
    with open_store(output_directory, input_paths) as store:
        store.check_outputs(specs)
        results = {path.name: _open_stored_results(path) for path in stored_paths}
        if specs:
            with open_pool(scheduler, is_isolated=False) as pool, progress_bar(background=False) as progress:
                task = progress.add_task("Tracking", total=None)

                def show_progress(done_count: int, total_count: int) -> None:
                    progress.update(task, completed=done_count, total=total_count, refresh=True)

                results = run_trackers(specs, sequences, interval, store, pool, options, show_progress) | results
        scores = {name: score_results(directory, sequences) for name, directory in results.items()}
        leaderboard, written = MotLeaderboard(root.resolve(), sequences, scores), [store.summary.path]
        for table in leaderboard.create_tables():
            print_table(table)
        for note in leaderboard.list_notes():
            output.print(f"Note: {note}.", soft_wrap=True)
        store.summary.add_entries(leaderboard.create_entries())
        if report:
            from tracker.evaluation.report.page import write_mot_report

            write_mot_report(leaderboard, output_directory)
            written.append(output_directory / REPORT_FILE)
    finish_evaluation(written, leaderboard.list_errors())


def _open_stored_results(path: Path) -> ResultDirectory:
    if not path.is_dir():
        raise FileNotFoundError(f"{path} is not a directory of result files")
    # TrackEval keeps a tracker's files in `data`.
    return ResultDirectory(path / "data" if (path / "data").is_dir() else path, {"source": str(path)}, str(path), {})
