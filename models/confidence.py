"""Fit the confidence models, and measure how losses are handled: `python models/confidence.py --help`."""

import json
from collections.abc import Callable
from itertools import compress, cycle
from pathlib import Path

import augmentations as augment
import cv2
import numpy as np
import torch
import typer
from augmentations import AugmentedSequence
from joblib import Parallel, delayed, dump, load
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve

from tracker import PRESETS, Config, Results
from tracker.boxes import compute_iou, convert_to_xywh
from tracker.core.confidence import (
    FRAME_FEATURES,
    REDETECTION_FEATURES,
    TRACKING_FEATURES,
    WEIGHTS_DIRECTORY,
)
from tracker.core.state import FRAME_METADATA
from tracker.evaluation.datasets.discovery import open_benchmark
from tracker.evaluation.datasets.sequence import Sequence
from tracker.ops.frames import Frame
from tracker.result import Array
from tracker.runtime.cpu import CpuRunner
from tracker.runtime.engine import Engine

app = typer.Typer(add_completion=False)

# The overlap above which a tracked box, and a candidate for a lost target, count as on the target.
_ON_TARGET = {"tracking": 0.15, "redetection": 0.25}
_SCORED_FRAMES = 30
Augmentation = Callable[[Sequence, Sequence], AugmentedSequence]


_FITTING_AUGMENTATIONS: list[Augmentation] = [
    augment.shorten,
    augment.reverse_time,
    augment.skip_frames,
    augment.insert_scene_cut,
    augment.add_occlusion,
    augment.slide_out_of_view,
    augment.replace_still_target,
    augment.switch_to_gray,
    augment.roll_camera,
    augment.cross_slowly,
    augment.replace_target,
]
# The features that a preset without the refiner, or without the matcher, does not measure.
_REFINER_FEATURES, _MATCHER_FEATURES = (*FRAME_FEATURES[3:10], "stale"), FRAME_FEATURES[10:]

Run = dict[str, Array]


def track_sequence(
    config: Config, augmentation: Augmentation, sequence: Sequence, other: Sequence, seed: int | None = None
) -> Run:
    """Track an augmented sequence. Each model's rows are a frame index, a cxcywh box, and the features.

    A `seed` also varies the sequences' starts, orientation and colors.
    """
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    if seed is None:
        frames, truth = augmentation(sequence, other)
    else:
        random = np.random.default_rng(seed)
        pair = (augment.start_randomly(one, random) for one in (sequence, other))
        frames, truth = augment.randomize_appearance(*augmentation(*pair), random)
    rows: dict[str, list[Array]] = {"tracking": [], "redetection": []}
    engine, metadata, records = Engine(CpuRunner(config)), np.zeros(1, FRAME_METADATA), []

    def record_candidates(candidates: Array) -> None:
        rows["redetection"] += [np.hstack([len(records) + 1, one["box"], one["features"]]) for one in candidates]

    def record_measurements(targets: Array) -> None:
        if not (target := targets[0])["is_idle"]:
            rows["tracking"].append(
                np.hstack([len(records) + 1, target["candidate_box"], target["confidence_features"]])
            )

    engine.context.on_decision, engine.context.redetector.on_candidates = record_measurements, record_candidates
    engine.add_targets(Frame(next(frames)), 0, truth[:1], 0)
    for frame in frames:
        records.append(engine.track_frame([Frame(frame)], metadata))
    results = Results(np.concatenate(records))
    outcome = {"truth": truth, "overlap": compute_iou(results.boxes, truth[1:]), "confidence": results.confidences}
    return outcome | {"visible": results.visible} | {model: np.array(values) for model, values in rows.items()}


def track_sequences(config: Config, augmentation: Augmentation, sequences: list[Sequence], jobs: int) -> list[Run]:
    pairs = [(sequence, sequences[(index + 5) % len(sequences)]) for index, sequence in enumerate(sequences)]
    return list(Parallel(jobs)(delayed(track_sequence)(config, augmentation, *pair) for pair in pairs))


def track_random_variants(config: Config, sequences: list[Sequence], run_count: int, seed: int, jobs: int) -> list[Run]:
    """Take the augmentations and the sequences in turn, each time with another sequence and seed."""
    random, count, calls = np.random.default_rng(seed), len(sequences), []
    for number, augmentation in zip(range(run_count), cycle(_FITTING_AUGMENTATIONS), strict=False):
        pair = sequences[(number + seed) % count], sequences[(number + seed + random.integers(1, count)) % count]
        calls.append(delayed(track_sequence)(config, augmentation, *pair, int(random.integers(1 << 30))))
    return list(Parallel(jobs)(calls))


def collect_examples(model: str, run: Run) -> tuple[Array, Array, Array]:
    """A run's features, labels and weights."""
    frames, boxes, features = np.split(run[model], [1, 5], 1)
    frames = frames[:, 0].astype(int)
    labels = compute_iou(convert_to_xywh(boxes), run["truth"][frames]) > _ON_TARGET[model]
    if model == "redetection":
        # Targets in benchmarks seldom come back far away, but real ones do, so an old distance is made to say little.
        distance, recency, both = (
            REDETECTION_FEATURES.index(name) for name in ("distance", "recency", "recent distance")
        )
        random = np.random.default_rng(0)
        blurred = (features[:, recency] < 0.3) & (random.random(len(features)) < 0.6)
        features[blurred, distance] = random.uniform(0.5, 2.8, blurred.sum())
        features[:, both] = features[:, distance] * features[:, recency]
        return features, labels, np.full(len(labels), 1 / max(len(labels), 30))
    # The frames just after a loss matter most: a wrong box that is accepted there is learned, and then followed.
    overlaps = np.append(1, run["overlap"])
    is_onset, is_recent = ([overlaps[max(f - age, 0) : f].max() > 0.3 for f in frames] for age in (3, 20))
    return features, labels, np.select([labels, is_onset, is_recent], [1, 8, 2], 0.3) / max(len(labels), 150)


def fit_logistic(features: Array, labels: Array, weights: Array, factors: int) -> Array:
    """The weights (features + 1, factors) of a product of logistic models."""
    count, identity = len(FRAME_FEATURES), np.eye(features.shape[1])
    # The penalty falls on each frame feature and on its changes, in its own units, which keeps the weights small.
    changes = identity - np.pad(np.eye(3 * count, k=-count), (0, len(identity) - 3 * count))
    spread = features.std(0) + 1e-6
    spread[: 3 * count] = np.tile(spread[:count], 3)
    basis = np.hstack([changes / spread, (identity / spread)[:, :count]])
    x, y, w = (
        torch.tensor(values).float()
        for values in ((features - features.mean(0)) @ basis, labels, weights / weights.mean())
    )
    slopes, bias = torch.zeros(x.shape[1], factors), torch.full((factors,), 2.0)
    slopes[0, 0] = slopes[2 * count + 2, -1] = 0.5
    optimizer = torch.optim.LBFGS(
        [slopes.requires_grad_(), bias.requires_grad_()], max_iter=150, line_search_fn="strong_wolfe"
    )

    def compute_loss() -> torch.Tensor:
        optimizer.zero_grad()
        probability = (x @ slopes + bias).sigmoid().prod(1).clamp(1e-6, 1 - 1e-6)
        # The typical values mostly identify a sequence.
        penalty = 0.003 * slopes.square().sum() + 0.02 * slopes[2 * count : 3 * count].square().sum()
        loss = torch.nn.functional.binary_cross_entropy(probability, y, w) + penalty
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    matrix = basis @ slopes.detach().numpy()
    return np.vstack([matrix, bias.detach().numpy() - features.mean(0) @ matrix])


def write_weights(config: Config, runs: list[Run], path: Path) -> None:
    unused = _REFINER_FEATURES * (not config.has_refiner) + _MATCHER_FEATURES * (not config.has_matcher)
    models, parts = [("tracking", TRACKING_FEATURES, 2), ("redetection", REDETECTION_FEATURES, 1)], []
    for model, names, factors in models[: 1 + config.recover]:
        examples = (collect_examples(model, run) for run in runs if len(run[model]))
        features, labels, weights = map(np.concatenate, zip(*examples, strict=True))
        is_used = np.array([not name.endswith(unused) for name in names])
        fitted = fit_logistic(features * is_used, labels, weights, factors).round(3).tolist()
        rows = compress(zip([*names, "bias"], fitted, strict=True), [*is_used, True])
        lines = ",\n".join(f'    "{name}": {json.dumps(row)}' for name, row in rows)
        parts.append(f'  "{model}": {{\n{lines}\n  }}')
    path.write_text("{\n" + ",\n".join(parts) + "\n}\n", encoding="utf-8")


@app.command()
def fit(
    root: Path,
    history: Path,
    preset: str = "default",
    out: Path = WEIGHTS_DIRECTORY,
    runs: int = 539,
    seed: int = 1,
    jobs: int = 2,
) -> None:
    """Track augmented sequences with the current weights, add the runs to `history`, and fit to all that it holds."""
    history.mkdir(parents=True, exist_ok=True)
    if not (path := history / f"{preset}-{seed}.joblib").exists():
        dump(track_random_variants(PRESETS[preset], open_benchmark(root).sequences, runs, seed, jobs), path)
    all_runs = [run for path in sorted(history.glob(f"{preset}-*.joblib")) for run in load(path)]
    write_weights(PRESETS[preset], all_runs, out / f"{preset}.json")


@app.command()
def check(roots: list[Path], preset: str = "default", plot: Path | None = None, jobs: int = 2) -> None:
    """Measure how losses are handled in each root, and plot the calibration over all."""
    runs = []
    for root in roots:
        sequences = open_benchmark(root).sequences
        augmentations = augment.keep_original, augment.insert_scene_cut
        whole, cut = (track_sequences(PRESETS[preset], one, sequences, jobs) for one in augmentations)
        runs += whole + cut
        print(f"{root.name}: {_summarize_runs(whole, cut)}")
    if plot:
        _plot_calibration(*(np.concatenate([run[key] for run in runs]) for key in ("confidence", "overlap")), plot)


@app.command()
def stress(root: Path, preset: str = "default", jobs: int = 2) -> None:
    """Count the sequences in which, after each change, the target is followed and nothing else is."""
    sequences = open_benchmark(root).sequences
    for augmentation in _FITTING_AUGMENTATIONS[-4:]:
        passes = list(map(_is_passed, track_sequences(PRESETS[preset], augmentation, sequences, jobs)))
        print(f"{augmentation.__name__}: {sum(passes)} of {len(passes)}")


def _is_passed(run: Run) -> bool:
    is_present = np.isfinite(run["truth"][-_SCORED_FRAMES:, 0])
    visible, overlap = run["visible"][-_SCORED_FRAMES:], run["overlap"][-_SCORED_FRAMES:]
    return bool((visible & (overlap > 0.3)).sum() >= 0.9 * is_present.sum() and (visible & (overlap < 0.05)).sum() <= 5)


def _summarize_runs(whole: list[Run], cut: list[Run]) -> str:
    def format_not_visible(runs: list[Run], select: Callable[[Run], Array]) -> str:
        visible = np.concatenate([run["visible"][select(run)] for run in runs])
        return f"{1 - visible.mean():.1%}" if len(visible) else "none"

    def find_absences(run: Run) -> Array:
        return np.isnan(run["truth"][1:, 0])

    found = np.mean([((run["overlap"] > 0.5) & run["visible"])[-_SCORED_FRAMES:].any() for run in cut])
    return (
        f"not visible on {format_not_visible(whole, lambda run: run['overlap'] > 0.5)} of well-tracked frames, "
        f"{format_not_visible(whole, find_absences)} of absent ones and "
        f"{format_not_visible(cut, find_absences)} of foreign ones; found again in {found:.0%}"
    )


def _plot_calibration(confidence: Array, overlaps: Array, path: Path) -> None:
    figure = Figure(figsize=(7.5, 3.2), layout="constrained")
    curve, counts = figure.subplots(1, 2)
    labels = overlaps > _ON_TARGET["tracking"]
    share, mean = calibration_curve(labels, confidence, n_bins=10, strategy="uniform")
    curve.plot([0, 1], [0, 1], ":", color="grey")
    curve.plot(mean, share, "o-")
    curve.set(xlabel="Confidence", ylabel="Share of boxes on the target")
    frames, _, _ = counts.hist(confidence, np.linspace(0, 1, 11), log=True)
    counts.set(xlabel="Confidence", ylabel="Frames")
    figure.savefig(path, dpi=100)
    error = np.average(np.abs(share - mean), weights=frames[frames > 0])
    print(f"expected calibration error: {error:.3f} over {len(labels)} frames")


if __name__ == "__main__":
    app()
