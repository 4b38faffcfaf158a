"""Augmentations that make a sequence's target hard to keep. Each may take images from an `other` sequence."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, cycle, islice

import cv2
import numpy as np

from tracker.evaluation.datasets.sequence import Sequence
from tracker.result import Array

# Frames, and the true box in each, which is NaN where the target cannot be seen.
AugmentedSequence = tuple[Iterator[Array], Array]
_FRAMES_BEFORE, _FRAMES_ABSENT, _FRAMES_AFTER = 60, 20, 30
_MAX_FRAMES = 300


def _read_frames(sequence: Sequence, frames: range) -> AugmentedSequence:
    truth = np.where(sequence.visible[:, None], sequence.truth.boxes, np.nan) - sequence.origin_offset
    return iter(sequence.frames.read(frames)), truth[frames]


def _read_opening(
    sequence: Sequence, other: Sequence, more: int
) -> tuple[Iterator[Array], Array, int, Iterator[Array]]:
    """The first frames and their truth, the frame at which to lose the target, and the other scene at this size."""
    frames = range(sequence.first_frame, len(sequence))
    # An odd or an even start decides whether the refiner sees the first changed frame.
    latest = min(_FRAMES_BEFORE - sequence.first_frame % 4, len(frames) // 2)
    start = int(np.flatnonzero(sequence.visible[frames][: latest + 1])[-1])
    foreign_frames = other.frames.read(range(other.first_frame, len(other))[:_FRAMES_ABSENT])
    foreign = (cv2.resize(frame, sequence.frame_size) for frame in foreign_frames)
    return *_read_frames(sequence, frames[: start + more]), start, cycle(foreign)


def start_randomly(sequence: Sequence, random: np.random.Generator) -> Sequence:
    """The sequence from a frame that shows the target, and leaves enough frames for any augmentation if one does."""
    starts = np.flatnonzero(sequence.visible)
    starts = starts[starts <= max(len(sequence) - 2 * _FRAMES_BEFORE - 10, starts[0])]
    return replace(sequence, first_frame=int(random.choice(starts)))


def randomize_appearance(frames: Iterator[Array], truth: Array, random: np.random.Generator) -> AugmentedSequence:
    """Flip, transpose and permute the channels at random, since the matcher knows its training clips too well."""
    first, channels, truth = next(frames), random.permutation(3), truth.copy()
    flips_x, flips_y, is_transposed = random.random(3) < 0.5
    for axis in np.flatnonzero([flips_x, flips_y]):
        truth[:, axis] = first.shape[1 - axis] - truth[:, axis] - truth[:, 2 + axis]

    def transform_frame(frame: Array) -> Array:
        frame = cv2.transform(frame, np.eye(3)[channels])
        if flips_x or flips_y:
            frame = cv2.flip(frame, -1 if flips_x and flips_y else int(flips_x))
        return cv2.transpose(frame) if is_transposed else frame

    return map(transform_frame, chain([first], frames)), truth[:, [1, 0, 3, 2]] if is_transposed else truth


def keep_original(sequence: Sequence, other: Sequence) -> AugmentedSequence:
    return _read_frames(sequence, range(sequence.first_frame, len(sequence)))


def shorten(sequence: Sequence, other: Sequence) -> AugmentedSequence:
    return _read_frames(sequence, range(sequence.first_frame, len(sequence))[:_MAX_FRAMES])


def skip_frames(sequence: Sequence, other: Sequence) -> AugmentedSequence:
    """At three times the speed."""
    return _read_frames(sequence, range(sequence.first_frame, len(sequence), 3)[: _MAX_FRAMES // 2])


def reverse_time(sequence: Sequence, other: Sequence) -> AugmentedSequence:
    """Backwards, at twice the speed."""
    last = np.flatnonzero(sequence.visible[: sequence.first_frame + _MAX_FRAMES])[-1]
    return _read_frames(sequence, range(last, -1, -2)[: _MAX_FRAMES // 2])


def insert_scene_cut(sequence: Sequence, other: Sequence) -> AugmentedSequence:
    """Twenty frames of another scene, then the rest rolled by half its width and height."""
    frames, truth, start, foreign = _read_opening(sequence, other, _FRAMES_AFTER)
    size = np.array(sequence.frame_size)
    center = truth[start, :2] + truth[start, 2:] / 2
    # The target stays clear of the seam.
    shift = (((center + size / 2) % size).clip(size / 4, size * 3 / 4) - center).astype(int)
    rolled = (np.roll(frame, shift[::-1], (0, 1)) for frame in frames)
    boxes = truth[:start], np.full((_FRAMES_ABSENT, 4), np.nan), truth[start:] + np.append(shift, [0, 0])
    return chain(islice(frames, start), islice(foreign, _FRAMES_ABSENT), rolled), np.concatenate(boxes)


def add_occlusion(sequence: Sequence, other: Sequence) -> AugmentedSequence:
    """For twenty frames, a piece of another scene lies over the target's path."""
    frames, truth, start, foreign = _read_opening(sequence, other, _FRAMES_ABSENT + _FRAMES_AFTER)
    path, piece = truth[start : start + _FRAMES_ABSENT], next(foreign)
    left, top = np.nanmin(path[:, :2] - 0.15 * path[:, 2:], 0).clip(0).astype(int)
    right, bottom = np.nanmax(path[:, :2] + 1.15 * path[:, 2:], 0).astype(int)
    mask = np.zeros(piece.shape, bool)
    mask[top:bottom, left:right] = True
    path[:] = np.nan
    return (
        np.where(mask & (start <= index < start + _FRAMES_ABSENT), piece, frame) for index, frame in enumerate(frames)
    ), truth


def slide_out_of_view(sequence: Sequence, other: Sequence) -> AugmentedSequence:
    """The picture slides until the target is out of it, waits, and slides back."""
    frames, truth, start, foreign = _read_opening(sequence, other, 70)
    (x, _, w, _), width, piece = truth[start], sequence.frame_size[0], next(foreign)
    reach = -x - 2.5 * w if 2 * x + w < width else width - x + 1.5 * w
    shifts = (
        np.interp(np.arange(len(truth)) - start, [0, 18, 28, 46], [0, reach, reach, 0]).clip(-width, width).astype(int)
    )
    left, right = (truth[:, 0] + shifts).clip(0, width), (truth[:, 0] + truth[:, 2] + shifts).clip(0, width)
    gone = right - left < 0.15 * truth[:, 2]
    truth[:, 0], truth[:, 2] = left, right - left
    truth[gone] = np.nan
    return (
        np.hstack([piece, frame, piece])[:, width - by : 2 * width - by]
        for frame, by in zip(frames, shifts, strict=True)
    ), truth


def switch_to_gray(sequence: Sequence, other: Sequence) -> AugmentedSequence:
    """The camera changes to its night mode."""
    frames, truth, start, _ = _read_opening(sequence, other, 2 * _FRAMES_AFTER)
    gray = (cv2.cvtColor(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR) for frame in frames)
    return chain(islice(frames, start), gray), truth


def roll_camera(sequence: Sequence, other: Sequence) -> AugmentedSequence:
    """The image rotates about the target, by 4 degrees a frame up to 90. The box bounds the rotated ellipse."""
    frames, truth, start, _ = _read_opening(sequence, other, 2 * _FRAMES_AFTER)
    angles, pivot = (4.0 * (np.arange(len(truth)) - start)).clip(0, 90), truth[start, :2] + truth[start, 2:] / 2
    matrices = np.array([cv2.getRotationMatrix2D(pivot, angle, 1) for angle in angles])
    centers = np.einsum("nij,nj->ni", matrices[..., :2], truth[:, :2] + truth[:, 2:] / 2) + matrices[..., 2]
    sizes = np.sqrt(np.einsum("nij,nj->ni", matrices[..., :2] ** 2, truth[:, 2:] ** 2))
    pairs, truth = zip(frames, matrices, strict=True), np.hstack([centers - sizes / 2, sizes])
    truth[((centers < 0) | (centers > sequence.frame_size)).any(1)] = np.nan
    return (cv2.warpAffine(f, m, sequence.frame_size, borderMode=cv2.BORDER_REPLICATE) for f, m in pairs), truth


def _cut_target(sequence: Sequence, size: Array) -> Array:
    frames, truth = _read_frames(sequence, range(sequence.first_frame, sequence.first_frame + 1))
    x, y, width, height = truth[0].clip(0).astype(int)
    return cv2.resize(next(frames)[y : y + height, x : x + width], size.clip(2).astype(int))


def _paste_image(frame: Array, image: Array, center: Array) -> Array:
    matrix = np.column_stack([np.eye(2), center - np.divide(image.shape[1::-1], 2)])
    return cv2.warpAffine(image, matrix, frame.shape[1::-1], frame.copy(), borderMode=cv2.BORDER_TRANSPARENT)


def cross_slowly(sequence: Sequence, other: Sequence) -> AugmentedSequence:
    """The video almost stops, and the other sequence's target crosses this one in 70 frames."""
    frames, truth = _read_frames(sequence, range(sequence.first_frame, sequence.first_frame + 16))
    truth, offsets = truth.repeat(10, 0), (np.arange(160) - 75) / 33
    centers = truth[:, :2] + truth[:, 2:] * np.column_stack([0.5 + offsets, np.full(len(offsets), 0.5)])
    occluder, repeated = _cut_target(other, 1.1 * truth[0, 2:]), (frame for frame in frames for _ in range(10))
    truth[np.abs(offsets) < 0.3] = np.nan
    return (_paste_image(f, occluder, c) for f, c in zip(repeated, np.nan_to_num(centers), strict=True)), truth


def replace_still_target(sequence: Sequence, other: Sequence) -> AugmentedSequence:
    """As `replace_target`, after a video that almost stops, so that every feature is far above its usual level."""
    frames, truth = _read_frames(sequence, range(sequence.first_frame, sequence.first_frame + 4))
    _, _, _, foreign = _read_opening(sequence, other, 0)
    truth, start = truth.repeat(15, 0), 30 + sequence.first_frame % 2
    return _replace_from(start, (frame for frame in frames for _ in range(15)), truth, foreign, other)


def replace_target(sequence: Sequence, other: Sequence) -> AugmentedSequence:
    """A cut to another scene, with that scene's target where this one was."""
    frames, truth, start, foreign = _read_opening(sequence, other, _FRAMES_AFTER)
    return _replace_from(start, frames, truth, foreign, other)


def _replace_from(
    start: int, frames: Iterator[Array], truth: Array, foreign: Iterator[Array], other: Sequence
) -> AugmentedSequence:
    box = truth[np.flatnonzero(np.isfinite(truth[: start + 1, 0]))[-1]]
    center, image = box[:2] + box[2:] / 2, _cut_target(other, box[2:])
    truth[start:] = np.nan
    after = (_paste_image(frame, image, center) for frame in islice(foreign, len(truth) - start))
    return chain(islice(frames, start), after), truth
