"""`tracker eval`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracker.cli.shared import (
    Device,
    Root,
    Settings,
    Subset,
    Truth,
    ValueRange,
    messages,
    output,
    parse_value_range,
    progress_bar,
)
from tracker.cli.tables import finish_evaluation, print_table
from tracker.config import PRESETS

if TYPE_CHECKING:
    from tracker.evaluation.leaderboard import Leaderboard
    from tracker.evaluation.running.runner import EvaluationRunner

_TRACKERS, _SEQUENCES, _SCORING, _RUNNING = "Trackers", "Sequences", "Scoring", "Running"
_DETECTIONS = "MOTChallenge"
_PROTOCOLS = "ope, tre, sre, reset, anchor, unsupervised, longterm, vots, got10k or davis"
_MAX_EAO_LENGTH = 100_000


def _option(panel: str, text: str, *names: str, **rules: object) -> object:
    return typer.Option(*names, help=text, rich_help_panel=panel, **rules)  # type: ignore[call-overload]


def evaluate(
    root: Root,
    out: Annotated[Path, typer.Option(help="The directory for the boxes, summary and report.")] = Path("results"),
    preset: Annotated[
        list[str] | None, _option(_TRACKERS, f"{', '.join(PRESETS)}, or with settings: bacf,grid=32. Repeatable.")
    ] = None,
    settings: Settings = None,
    value_range: ValueRange = None,
    tracker: Annotated[
        list[str] | None,
        _option(_TRACKERS, "Your class, with init(frame, box) and update(frame). Repeatable.", metavar="MODULE:CLASS"),
    ] = None,
    peer: Annotated[
        list[str] | None,
        _option(_TRACKERS, "csrt, kcf, mosse, nano, vit; on MOTChallenge, bytetrack and others. Repeatable."),
    ] = None,
    peer_weights: Annotated[Path | None, _option(_TRACKERS, "A directory with nano's and vit's ONNX files.")] = None,
    results: Annotated[list[Path] | None, _option(_TRACKERS, "A directory of results to score. Repeatable.")] = None,
    subset: Subset = None,
    sequence: Annotated[list[str] | None, _option(_SEQUENCES, "Only this sequence. Repeatable.")] = None,
    truth: Truth = None,
    got10k_otb: Annotated[
        bool, _option(_SEQUENCES, "Name OTB's targets and start Tiger1 as got10k does.", "--got10k-otb")
    ] = False,
    detections: Annotated[
        Path | None, _option(_DETECTIONS, "A directory with NAME.txt, in place of the public detections.")
    ] = None,
    interval: Annotated[int, _option(_DETECTIONS, "Use the detections of every N-th frame.", min=1, metavar="N")] = 1,
    protocol: Annotated[
        list[str] | None, _option(_SCORING, f"{_PROTOCOLS}, in place of the benchmark's own. Repeatable.")
    ] = None,
    starts: Annotated[int, _option(_SCORING, "Repeat from shifted starts, for intervals.", min=1, max=64)] = 1,
    eao: Annotated[str | None, _option(_SCORING, "The run lengths that EAO averages.", metavar="LOW-HIGH")] = None,
    burn_in: Annotated[int | None, _option(_SCORING, "Frames after a start that VOT's accuracy omits.", min=0)] = None,
    report: Annotated[bool, _option(_SCORING, "Write report.html, the plots and the tables.")] = True,
    device: Device = "auto",
    jobs: Annotated[
        int | None, _option(_RUNNING, "Worker processes: one for each core on the CPU, up to 8.", min=1, max=256)
    ] = None,
    batch: Annotated[
        int | None, _option(_RUNNING, "Sequences in one step: 16 on a GPU, else 1.", min=1, max=256)
    ] = None,
    scheduler: Annotated[str | None, _option(_RUNNING, "A Dask scheduler's address.", metavar="ADDRESS")] = None,
    rerun: Annotated[bool, _option(_RUNNING, "Archive any finished results, and track again.", "--rerun")] = False,
) -> None:
    """Score trackers on a benchmark with its official protocols, and report it in tables and plots."""
    presets = preset or ([] if tracker or peer or results else ["default"])
    if settings and not presets:
        raise ValueError("--set changes presets, so with --tracker, --peer or --results it needs --preset too")
    if scheduler and (jobs or 1) > 1:
        raise ValueError("--jobs uses this machine's cores, so it does not go with --scheduler")
    eao_range, limits = _parse_eao_range(eao) if eao else None, parse_value_range(value_range)

    from tracker.evaluation.multi_object.sequences import find_sequence_directories
    from tracker.evaluation.running.runner import EvaluationRunner, RunOptions

    options = RunOptions(starts, jobs, batch, rerun)
    if not truth and (sequence_directories := find_sequence_directories(root)):
        from tracker.cli.evaluate_mot import evaluate_mot, open_sequences, parse_trackers

        unused = {"tracker": tracker, "subset": subset, "protocol": protocol, "eao": eao, "burn-in": burn_in}
        if name := next((n for n, value in (unused | {"starts": starts > 1, "batch": batch}).items() if value), None):
            raise ValueError(f"--{name} is for single targets, but {root} has MOTChallenge's layout")
        trackers_by_name = parse_trackers(presets, settings or [], peer or [], device, limits)
        sequences = open_sequences(sequence_directories, sequence or [], detections)
        evaluate_mot(root, sequences, trackers_by_name, results or [], interval, options, scheduler, out, report=report)
        return
    if detections or interval > 1:
        raise ValueError(f"--detections and --interval need MOTChallenge's layout, but {root} has no NAME/img1")

    from tracker.cli.tracker_options import check_unique_names, parse_class, parse_peer, parse_preset
    from tracker.evaluation.datasets.discovery import convert_to_got10k_otb, open_benchmark
    from tracker.evaluation.leaderboard import Leaderboard
    from tracker.evaluation.protocols import create_protocols, list_official_protocols
    from tracker.evaluation.running.pools import open_pool
    from tracker.evaluation.running.specs import TrackerSpec
    from tracker.evaluation.store.result_store import REPORT_FILE, open_store
    from tracker.evaluation.submissions import write_submission
    from tracker.evaluation.summary_entries import create_entries
    from tracker.evaluation.tracker_results import score_run, score_stored_results

    named_specs: list[tuple[str, TrackerSpec]] = [
        *(parse_preset(text, settings or [], device, limits) for text in dict.fromkeys(presets)),
        *map(parse_class, dict.fromkeys(tracker or [])),
        *(parse_peer(text, peer_weights) for text in dict.fromkeys(peer or [])),
    ]
    specs, directories = dict(named_specs), [directory.resolve() for directory in results or []]
    check_unique_names([*(name for name, _ in named_specs), *(directory.name for directory in directories)])
    benchmark = open_benchmark(root, subset=subset, names=sequence or [], truth=truth, allow_labels_only=not specs)
    benchmark = convert_to_got10k_otb(benchmark) if got10k_otb else benchmark
    known = create_protocols(benchmark, eao_range, burn_in)
    names = dict.fromkeys(name.lower() for name in ["ope", *(protocol or list_official_protocols(benchmark))])
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"--protocol is {unknown[0]!r}; expected {_PROTOCOLS}")
    if {"reset", "vots"} <= names.keys():
        raise ValueError("the protocols reset and vots write the same files; run them one at a time")
    protocols = [known[name] for name in names]

    input_paths = [root, *directories, *(path for spec in specs.values() for path in spec.list_input_paths())]
    with open_store(out, input_paths + benchmark.list_input_paths()) as store:
        store.check_outputs(specs)
        trackers = [score_stored_results(path, benchmark, protocols, [*known.values()], starts) for path in directories]
        written = [store.summary.path]
        if specs:
            with open_pool(scheduler, is_isolated=bool(tracker)) as pool:
                runner = EvaluationRunner(specs, protocols, benchmark.sequences, store, pool, options)
                _run_with_progress(runner, out)
            trackers[:0] = [score_run(name, runner, benchmark, protocols) for name in specs]
        leaderboard = Leaderboard(benchmark, protocols, trackers)
        _print_leaderboard(leaderboard)
        store.summary.add_entries(create_entries(leaderboard))
        # A server expects every sequence.
        for results_of_run in [] if sequence else trackers[: len(specs)]:
            if path := write_submission(
                benchmark, results_of_run.scores["ope"], store.get_tracker_path(results_of_run.name)
            ):
                written.append(path)
        if report:
            from tracker.evaluation.report.page import write_report

            write_report(leaderboard, out)
            written.append(out / REPORT_FILE)
    finish_evaluation(written, leaderboard.list_errors())


def _parse_eao_range(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)[-,:](\d+)", text)
    if not match or not 1 <= int(match[1]) < int(match[2]) <= _MAX_EAO_LENGTH:
        raise ValueError(f"--eao is {text!r}; expected two increasing lengths up to {_MAX_EAO_LENGTH:,}, as in 100-356")
    return int(match[1]), int(match[2])


def _run_with_progress(runner: "EvaluationRunner", output_directory: Path) -> None:
    for name, directory in runner.directories.items():
        if directory.archive:
            messages.print(f"Moved other results of {name} to {directory.archive}.", soft_wrap=True)
    if runner.reused_count:
        messages.print(f"Keeping {runner.reused_count} finished results in {output_directory}.", soft_wrap=True)
    with progress_bar(background=False) as progress:
        task = progress.add_task("Tracking", total=runner.frame_count)
        runner.run(lambda frame_count: progress.update(task, advance=frame_count, refresh=True))


def _print_leaderboard(leaderboard: "Leaderboard") -> None:
    score_names = ["auc", "precision", "off_target"] if len(leaderboard.trackers) == 1 else ["auc"]
    print_table(leaderboard.create_sequence_table(leaderboard.protocols[0], score_names))
    for protocol in leaderboard.protocols:
        print_table(leaderboard.create_score_table(protocol))
        print_table(leaderboard.create_difference_table(protocol))
        print_table(leaderboard.create_subset_table(protocol))
    for note in leaderboard.list_notes():
        output.print(f"Note: {note}.", soft_wrap=True)
