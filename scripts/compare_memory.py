"""Compare the memory's parts at re-identifying targets: `python scripts/compare_memory.py ROOT...`.

A gallery is fitted to the first third of each sequence. It then ranks the target's patches from the rest among
patches of their surroundings and of the other sequences' targets.
"""

import time
from dataclasses import fields, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
import typer
from sklearn.metrics import average_precision_score

from tracker import Config
from tracker.core.recovery.descriptors import DESCRIPTORS
from tracker.core.recovery.gallery import Gallery
from tracker.core.recovery.identity import IdentityClassifier
from tracker.evaluation.datasets.discovery import open_benchmark
from tracker.evaluation.datasets.sequence import Sequence
from tracker.ops.constants import PATCH_SIZE
from tracker.ops.frames import Frame, crop_and_resize
from tracker.result import Array

_STORED, _ASKED, _AROUND = 32, 24, 8
_PARTS = "descriptor", "projection", "distance", "cleaning"
_CHOICES = {field.name: field.metadata.get("choices", ()) for field in fields(Config)}


def crop_patches(sequence: Sequence, frames: Array, count: int, random: np.random.Generator) -> Array:
    """(count, 1 + _AROUND, 3, 32, 32): the target as a tracker would box it, then patches near it."""
    chosen, patches = frames[np.linspace(0, len(frames) - 1, count).astype(int)], {}
    for index, frame in zip(np.unique(chosen), sequence.frames.read(np.unique(chosen).tolist()), strict=True):
        corner, size = np.split(sequence.truth.boxes[index], 2)
        angles, reach = random.uniform(0, 2 * np.pi, 1 + _AROUND), np.append(0.07, random.uniform(1, 3, _AROUND))
        centers = corner - sequence.origin + size * (0.5 + (reach * [np.cos(angles), np.sin(angles)]).T)
        sizes = size * np.exp(random.normal(0, 0.1, (1 + _AROUND, 2)))
        patches[index] = crop_and_resize(Frame(frame), np.hstack([centers, sizes]), PATCH_SIZE)
    return np.stack([patches[index] for index in chosen])


def compute_similarity(config: Config, gallery: Gallery, patches: Array) -> Array:
    return gallery.compute_similarity(DESCRIPTORS[config.descriptor](patches))


def measure(config: Config, stored: Array, asked: Array, by_identity: bool = False) -> tuple[float, float, float]:
    """Mean average precision, and the median milliseconds to fit and to compute_scores about one patch."""
    rows, confidence = [], np.repeat([1.0, 0.0], _STORED)
    stores = [(np.concatenate([own[:, 0], own[:, 1]]), confidence) for own in stored]
    for at, own in enumerate(asked):
        queries = np.concatenate([own[:, 0], np.concatenate(own[:, 1:]), np.delete(asked[:, 0, 0], at, 0)])
        began = time.perf_counter()
        if by_identity:
            compute_scores = IdentityClassifier(config, [stores[at], stores[at - 1]]).compute_scores
        else:
            compute_scores = partial(compute_similarity, config, Gallery(config, *stores[at]))
        fitted = time.perf_counter()
        compute_scores(queries[:1])
        ended = time.perf_counter()
        precision = average_precision_score(
            np.arange(len(queries)) < _ASKED, compute_scores(queries).reshape(len(queries), -1)[:, 0]
        )
        rows.append((precision, 1000 * (fitted - began), 1000 * (ended - fitted)))
    return np.mean(rows, 0)[0], *np.median(rows, 0)[1:]


def main(roots: list[Path], every: bool = False) -> None:
    """Change one part of the default at a time, or with --every try all descriptors, projections and distances."""
    torch.set_num_threads(1)
    random, stored, asked = np.random.default_rng(0), [], []
    for sequence in (sequence for root in roots for sequence in open_benchmark(root).sequences):
        early, late = np.split(np.flatnonzero(sequence.visible), [sequence.visible.sum() // 3])
        stored.append(crop_patches(sequence, early, _STORED, random))
        asked.append(crop_patches(sequence, late, _ASKED, random))
    changes = [{part: choice} for part in (*_PARTS, "identity") for choice in _CHOICES[part]]
    if every:
        changes = [dict(zip(_PARTS, parts, strict=False)) for parts in product(*map(_CHOICES.get, _PARTS[:3]))]
    print("| Setting | mAP | Fit, ms | Query, ms |\n|---|---|---|---|")
    stores, queries = np.stack(stored), np.stack(asked)
    for change in changes:
        precision, fit, query = measure(replace(Config(), **change), stores, queries, "identity" in change)
        name = " ".join(f"`{part}={choice}`" for part, choice in change.items())
        print(f"| {name} | {precision:.3f} | {fit:.1f} | {query:.2f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
