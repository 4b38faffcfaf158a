"""Reading one target in each benchmark's layout."""

import re
from collections.abc import Callable
from configparser import ConfigParser
from configparser import Error as ConfigError
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tracker.evaluation.datasets import catalog
from tracker.evaluation.datasets.directory import DirectoryIndex
from tracker.evaluation.datasets.frame_sources import FrameSource, open_images, open_video
from tracker.evaluation.datasets.masks import read_masks
from tracker.evaluation.datasets.sequence import Layout, Sequence
from tracker.formats.region_files import read_regions
from tracker.formats.regions import UNKNOWN, Regions, Row
from tracker.formats.text import read_lines, read_values, read_words, split_cells

# Reading is deferred, so that an invalid target does not affect the others and an unselected one costs nothing.
SequenceReader = Callable[[], Sequence]

_OTB_TRUTH = re.compile(r"groundtruth_rect(?:\.(\d+))?\.txt")
_VOTS_TRUTH = re.compile(r"groundtruth_([^_].*)\.txt", re.IGNORECASE)
# NfS labels every frame at 240 frames a second.
_NFS_STRIDE = 8


def find_targets(directory: DirectoryIndex, name: str) -> list[tuple[str, SequenceReader]]:
    """Return the targets of a sequence's directory, in whichever layout its files have."""
    targets: list[tuple[str, SequenceReader]] = []
    objects = []
    for path in directory.list_files(".txt"):
        file_name = path.name.lower()
        if match := _OTB_TRUTH.fullmatch(file_name):
            # Human4 has an empty file for a first target that does not exist.
            if not match[1] or path.read_bytes().strip():
                target = catalog.get_otb_name(f"{name}-{match[1]}" if match[1] else name)
                targets.append((target, partial(_read_otb, target, path, directory)))
        elif file_name == "groundtruth.txt":
            targets.append((name, partial(_select_reader(directory, name), name, path, directory)))
        elif file_name.endswith("_gt.txt") and f"{file_name[:-7]}_frames.txt" in directory:
            targets.append((name, partial(_read_tc128, name, path, directory)))
        elif match := _VOTS_TRUTH.fullmatch(path.name):
            objects.append((f"{name}_{match[1]}", path))
    return targets or [
        (target, partial(_read_vots, target, path, directory, name, len(objects))) for target, path in objects
    ]


def read_standalone(name: str, path: Path, source: Path | None) -> Sequence:
    """Read a ground-truth file on its own, or with a video or directory of images that the user names."""
    truth, frames = _read_truth(path), None
    if source:
        frames = DirectoryIndex(source).open_frames() if source.is_dir() else open_video(source)
    if _OTB_TRUTH.fullmatch(path.name.lower()) or (not source and name.lower() in catalog.load_otb_targets()):
        return _create_otb_sequence(name, path, truth, frames)
    return _validate_sequence(Sequence(name, "plain", path, truth, frames))


def read_uav123(path: Path, video_root: Path, stride: int) -> Sequence:
    """Targets share videos. The 10 fps set keeps every third image, so its `stride` is 3."""
    video, first, last = catalog.load_uav123_ranges().get(path.stem, (path.stem, 1, None))
    truth, images = _read_truth(path), open_images(video_root / video)
    if last and len(images) != len(truth):
        images = images.slice_frames(range((first - 1) // stride, (last - 1) // stride + 1))
    return _validate_sequence(Sequence(path.stem, "UAV123", path, truth, images, origin=1))


def read_trackingnet(path: Path, image_directory: Path) -> Sequence:
    if not image_directory.is_dir():
        raise ValueError(f"{image_directory} is missing; extract the sequence's zip archive there")
    sequence = Sequence(path.stem, "TrackingNet", path, _read_truth(path), open_images(image_directory))
    return _validate_sequence(_pad_withheld_truth(sequence))


def read_davis(name: str, image_directory: Path, mask_directory: Path, object_id: int) -> Sequence:
    masks = read_masks(mask_directory, object_id)
    sequence = Sequence(name, "DAVIS", mask_directory, masks, open_images(image_directory), masks=masks)
    return _validate_sequence(sequence)


def read_nfs(path: Path) -> Sequence:
    """Rows are an id, xmin, ymin, xmax, ymax and other columns, which the toolkits ignore."""
    rows: list[Row] = []
    for number, line in enumerate(read_lines(path), 1):
        if cells := split_cells(line):
            try:
                left, top, right, bottom = map(float, cells[1:5])
            except ValueError:
                raise ValueError(f"{path}, line {number}: expected id xmin ymin xmax ymax and more columns") from None
            rows.append((left, top, right - left, bottom - top))
    images = open_images(path.with_suffix(""))
    if abs(len(rows) - _NFS_STRIDE * len(images)) < len(images):
        rows = rows[::_NFS_STRIDE]
    if abs(len(rows) - len(images)) == 1:
        rows, images = rows[: len(images)], images.slice_frames(range(len(rows)))
    return _validate_sequence(Sequence(path.stem, "NfS", path, Regions.from_rows(rows), images))


def _read_truth(path: Path) -> Regions:
    truth = read_regions(path)
    if truth.visible is not None:
        truth.boxes[~truth.visible] = np.nan
    return truth


def _select_reader(directory: DirectoryIndex, name: str) -> Callable[[str, Path, DirectoryIndex], Sequence]:
    if "cover.label" in directory or name.lower().startswith("got-10k_"):
        return _read_got10k
    return _read_lasot if "full_occlusion.txt" in directory or "out_of_view.txt" in directory else _read_vot


def _validate_sequence(sequence: Sequence) -> Sequence:
    path, frames = sequence.truth_path, sequence.frame_source
    if frames is not None and len(frames) != len(sequence):
        raise ValueError(f"{path} has {len(sequence)} rows, but {sequence.name} has {len(frames)} images")
    if not sequence.visible[sequence.first_frame :][:1].any():
        raise ValueError(f"{path} has no box for the first frame")
    if sequence.truth.is_zero_based:
        sequence.origin = 0
    return sequence


def _pad_withheld_truth(sequence: Sequence) -> Sequence:
    """A test split's file has only the first row."""
    if len(sequence) == 1 and sequence.frame_source and len(sequence.frame_source) > 1:
        first_row = sequence.truth.shapes.get(0, tuple(sequence.truth.boxes[0]))
        truth = Regions.from_rows([first_row, *[UNKNOWN] * (len(sequence.frame_source) - 1)])
        return replace(sequence, truth=truth, is_withheld=True)
    return sequence


def _read_otb(name: str, path: Path, directory: DirectoryIndex) -> Sequence:
    truth = _read_truth(path)
    sequence = _create_otb_sequence(name, path, truth, directory.open_frames())
    if "attrs.txt" in directory:
        sequence.attributes = {word.upper(): np.ones(len(truth), bool) for word in read_words(directory["attrs.txt"])}
    return sequence


def _create_otb_sequence(name: str, path: Path, truth: Regions, frames: FrameSource | None) -> Sequence:
    key, row_count = name.lower(), len(truth)
    annotated_images, first_frame, first_number = catalog.OTB_RANGES.get(key), 0, 1
    if key == "tiger1" and row_count == catalog.TIGER1_ROW_COUNT:
        first_frame = catalog.TIGER1_FIRST_FRAME
    elif key == "tiger1" and row_count == catalog.TIGER1_ROW_COUNT - catalog.TIGER1_FIRST_FRAME:
        annotated_images = range(catalog.TIGER1_FIRST_FRAME, catalog.TIGER1_ROW_COUNT)
        first_number += catalog.TIGER1_FIRST_FRAME
    if frames and annotated_images and len(frames) >= annotated_images.stop and len(annotated_images) == row_count:
        frames = frames.slice_frames(annotated_images)
    sequence = Sequence(name, "OTB", path, truth, frames, origin=1, first_frame=first_frame)
    # Other benchmarks reuse OTB's layout and some of its names, but not its lengths too.
    if (target := catalog.load_otb_targets().get(key)) and target.frame_count == row_count - first_frame:
        excluded_numbers = [number for low, high in target.excluded_starts for number in range(low, high + 1)]
        sequence.scores_absent_frames = True
        sequence.attributes = {attribute: np.ones(row_count, bool) for attribute in target.attributes}
        sequence.excluded_starts = np.isin(first_number + np.arange(row_count), excluded_numbers)
    return _validate_sequence(sequence)


def _read_vot(name: str, path: Path, directory: DirectoryIndex) -> Sequence:
    """A bare groundtruth.txt may be from any data set, so it does not select VOT's own protocols."""
    is_marked = "sequence" in directory or directory.list_files(".tag", ".label", ".value")
    layout: Layout = "VOT" if is_marked or (directory.path.absolute().parent / "list.txt").exists() else "plain"
    sequence = _validate_sequence(_open_vot_sequence(name, layout, path, directory))
    if directory["masks"].is_dir() and len(masks := read_masks(directory["masks"])) == len(sequence):
        sequence.masks = masks
    return _add_vot_annotations(sequence, directory)


def _read_vots(name: str, path: Path, directory: DirectoryIndex, video_name: str, object_count: int) -> Sequence:
    """An object may enter after the first frame. Rows with a code are unknown, and empty regions are absences."""
    sequence = _pad_withheld_truth(_open_vot_sequence(name, "VOTS", path, directory))
    sequence.video_name, sequence.object_count = video_name, object_count
    sequence.first_frame = int(sequence.visible.argmax())
    sequence.is_withheld = bool(sequence.truth.is_coded[sequence.first_frame + 1 :].all())
    return _add_vot_annotations(_validate_sequence(sequence), directory)


def _open_vot_sequence(name: str, layout: Layout, path: Path, directory: DirectoryIndex) -> Sequence:
    truth, properties = _read_truth(path), _read_properties(directory["sequence"]) if "sequence" in directory else {}
    channel = directory.path / properties.get("channels.color", "color").replace("\\", "/")
    channel = channel.parent if "%" in channel.name else channel
    frames = (channel.is_dir() and open_images(channel)) or directory.open_frames()
    width, height = properties.get("width", ""), properties.get("height", "")
    declared_size = (int(width), int(height)) if width.isdecimal() and height.isdecimal() else None
    return Sequence(name, layout, path, truth, frames, declared_size=declared_size)


def _add_vot_annotations(sequence: Sequence, directory: DirectoryIndex) -> Sequence:
    for tag in directory.list_files(".tag", ".label"):
        sequence.attributes[tag.stem.lower()] = read_values(tag, len(sequence), pad=True) == 1
    if "anchor.value" in directory:
        sequence.anchors = read_values(directory["anchor.value"], len(sequence), pad=True)
    if "groundtruth__ignore.txt" in directory:
        sequence.ignored_regions = read_regions(directory["groundtruth__ignore.txt"])
    return sequence


def _read_properties(path: Path) -> dict[str, str]:
    parser = ConfigParser(delimiters="=", interpolation=None, strict=False)
    try:
        parser.read_file(["[sequence]", *map(str.strip, read_lines(path))])
    except ConfigError:
        raise ValueError(f"{path} has a line that is not key=value") from None
    return dict(parser["sequence"])


def _read_got10k(name: str, path: Path, directory: DirectoryIndex) -> Sequence:
    truth = _read_truth(path)
    sequence = Sequence(name, "GOT-10k", path, truth, directory.open_frames())
    sequence = _validate_sequence(sequence if "cover.label" in directory else _pad_withheld_truth(sequence))
    if not sequence.is_withheld:
        # A run starts on the first box whatever its label says.
        truth.boxes[1:][read_values(directory["cover.label"], len(truth))[1:] == 0] = np.nan
    return sequence


def _read_lasot(name: str, path: Path, directory: DirectoryIndex) -> Sequence:
    truth = _read_truth(path)
    sequence = Sequence(name, "LaSOT", path, truth, directory.open_frames(), scores_absent_frames=True)
    _validate_sequence(sequence)
    for file_name in ("full_occlusion.txt", "out_of_view.txt"):
        truth.boxes[1:][read_values(directory[file_name], len(truth))[1:] == 1] = np.nan
    return sequence


def _read_tc128(name: str, path: Path, directory: DirectoryIndex) -> Sequence:
    range_path = directory[f"{path.name[:-7]}_frames.txt"]
    words = read_words(range_path)
    if len(words) != 2 or not all(word.isdecimal() for word in words):
        raise ValueError(f"{range_path} holds {' '.join(words)[:80]!r}; expected the first and last image numbers")
    images, numbers = open_images(directory.find_image_directory()), range(int(words[0]), int(words[1]) + 1)
    names = tuple(file for file in images.names if (stem := Path(file).stem).isdecimal() and int(stem) in numbers)
    images = replace(images, names=names)
    return _validate_sequence(
        Sequence(name, "TC128", path, _read_truth(path), images, origin=1, scores_absent_frames=True)
    )
