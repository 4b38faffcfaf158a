"""Recognizing a benchmark from its directory."""

import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tracker.evaluation.datasets import catalog
from tracker.evaluation.datasets.directory import DirectoryIndex
from tracker.evaluation.datasets.masks import list_object_ids
from tracker.evaluation.datasets.readers import (
    SequenceReader,
    find_targets,
    read_davis,
    read_nfs,
    read_standalone,
    read_trackingnet,
    read_uav123,
)
from tracker.evaluation.datasets.targets import (
    Targets,
    create_failing_reader,
    index_targets,
    match_case,
    read_name_list,
    select_targets,
)

EXPECTED_LAYOUTS = """expected one of these layouts:
  OTB          NAME/img/*.jpg and NAME/groundtruth_rect.txt
  VOT          NAME/color/*.jpg or NAME/*.jpg, and NAME/groundtruth.txt
  VOTS         NAME/color/*.jpg and NAME/groundtruth_ID.txt
  GOT-10k      val/NAME/*.jpg and val/NAME/groundtruth.txt
  LaSOT        CLASS/NAME/img/*.jpg and CLASS/NAME/groundtruth.txt
  UAV123       data_seq/UAV123/VIDEO/*.jpg and anno/UAV123/NAME.txt
  TC128        NAME/img/*.jpg, NAME/NAME_gt.txt and NAME/NAME_frames.txt
  TrackingNet  TEST/frames/NAME/*.jpg and TEST/anno/NAME.txt
  NfS          NAME/30/NAME/*.jpg and NAME/30/NAME.txt
  DAVIS        JPEGImages/480p/NAME/*.jpg and Annotations/480p/NAME/*.png
  MOTChallenge NAME/img1/*.jpg, NAME/gt/gt.txt and NAME/det/det.txt
or one such sequence, or a video or directory of images with --truth FILE"""
_NFS_RATES = ["30", "240"]


@dataclass(frozen=True)
class Selection:
    """The targets under a root. A layout may define its own `subsets`, of which `subset` was requested or chosen."""

    targets: Targets
    subset: str | None
    subsets: list[str] = field(default_factory=list)


def find_selection(root: DirectoryIndex, subset: str | None, allow_labels_only: bool) -> Selection:
    if readers := find_targets(root, root.path.resolve().name):
        return Selection(index_targets(readers), subset)
    for find_layout in (_find_uav123, _find_got10k, _find_trackingnet, _find_davis, _find_nfs):
        if selection := find_layout(root, subset):
            return selection
    targets = _find_sequence_directories(root)
    if not targets and allow_labels_only:
        named_paths = [(catalog.get_otb_name(path.stem), path) for path in root.list_files(".txt")]
        targets = index_targets((name, partial(read_standalone, name, path, None)) for name, path in named_paths)
    if "testing_set.txt" in root or any(root.path.glob("*/*-*/out_of_view.txt")):
        return _select_lasot(root, targets, subset)
    return Selection(targets, subset)


def _find_uav123(root: DirectoryIndex, subset: str | None) -> Selection | None:
    if "anno" not in root or "data_seq" not in root:
        return None
    annotations = DirectoryIndex(root["anno"])
    subsets = [path.name.lower() for path in annotations.list_subdirectories()]
    subset = subset or next(iter(subsets), "uav123")
    if subset not in subsets:
        raise ValueError(f"{annotations.path} has no directory {subset!r}; it has {', '.join(subsets) or 'none'}")
    video_directory, stride = ("UAV123_10fps", 3) if subset.endswith("10fps") else ("UAV123", 1)
    video_root = DirectoryIndex(root["data_seq"])[video_directory]
    paths = DirectoryIndex(annotations[subset]).list_files(".txt")
    return Selection({path.stem: partial(read_uav123, path, video_root, stride) for path in paths}, subset, subsets)


def _find_got10k(root: DirectoryIndex, subset: str | None) -> Selection | None:
    if not (splits := [split for split in ("val", "test", "train") if (root[split] / "list.txt").exists()]):
        return None
    subset = subset or splits[0]
    targets = _find_sequence_directories(DirectoryIndex(root[subset])) if subset in splits else {}
    return Selection(targets, subset, splits)


def _find_trackingnet(root: DirectoryIndex, subset: str | None) -> Selection | None:
    """`root` is one chunk, or holds the chunks TEST and TRAIN_0 to TRAIN_11."""
    paths = [path for path in root.list_subdirectories() if re.fullmatch(r"test|train_\d+", path.name.lower())]
    chunks = {path.name.lower(): chunk for path in paths if "anno" in (chunk := DirectoryIndex(path))}
    subsets = [*dict.fromkeys([*(name.partition("_")[0] for name in chunks), *chunks])]
    if chunks:
        subset = subset or subsets[0]
        selected = [chunk for name, chunk in chunks.items() if subset in (name, name.partition("_")[0])]
    elif "anno" in root and ("frames" in root or "zips" in root):
        selected = [root]
    else:
        return None
    readers = (
        (path.stem, partial(read_trackingnet, path, chunk["frames"] / path.stem))
        for chunk in selected
        for path in DirectoryIndex(chunk["anno"]).list_files(".txt")
    )
    return Selection(index_targets(readers), subset, subsets)


def _find_davis(root: DirectoryIndex, subset: str | None) -> Selection | None:
    """The subsets are the lists in the latest year of ImageSets. In a video of several objects, names end in an id."""
    if "jpegimages" not in root or "annotations" not in root:
        return None
    images, masks = (
        root[name] / "480p" if (root[name] / "480p").is_dir() else root[name] for name in ("jpegimages", "annotations")
    )
    lists = {path.stem.lower(): path for path in sorted(root["imagesets"].glob("20??/*.txt"))}
    subset = subset or ("val" if "val" in lists else None)
    videos = (
        read_name_list(lists[subset])
        if subset in lists
        else [p.name for p in DirectoryIndex(masks).list_subdirectories()]
    )
    targets: Targets = {}
    for video in videos:
        if not (object_ids := list_object_ids(masks / video) if (masks / video).is_dir() else []):
            targets[video] = create_failing_reader(f"{masks / video} has no mask for the first frame")
        for object_id in object_ids:
            name = f"{video}_{object_id}" if len(object_ids) > 1 else video
            targets[name] = partial(read_davis, name, images / video, masks / video, object_id)
    return Selection(targets, subset, list(lists))


def _find_nfs(root: DirectoryIndex, subset: str | None) -> Selection | None:
    """`root` is one sequence, or holds them."""

    def list_labels(directory: Path, rate: str) -> list[Path]:
        paths = DirectoryIndex(directory / rate).list_files(".txt") if (directory / rate).is_dir() else []
        return [path for path in paths if path.with_suffix("").is_dir()]

    directories = [root.path, *root.list_subdirectories()]
    labels = {rate: [path for directory in directories for path in list_labels(directory, rate)] for rate in _NFS_RATES}
    if not (rates := [rate for rate, paths in labels.items() if paths]):
        return None
    subset = subset or rates[0]
    targets = index_targets((path.stem, partial(read_nfs, path)) for path in labels.get(subset, []))
    missing = {path.parents[1].name for paths in labels.values() for path in paths} if subset in rates else set()
    missing -= {path.parents[1].name for path in labels.get(subset, [])}
    return Selection(targets | select_targets({}, sorted(missing), f"has no labels at {subset} fps"), subset, rates)


def _select_lasot(root: DirectoryIndex, targets: Targets, subset: str | None) -> Selection:
    test_names = read_name_list(root["testing_set.txt"]) if "testing_set.txt" in root else catalog.load_lasot_test_set()
    if subset == "test" or (not subset and targets.keys() >= set(test_names)):
        subset = "test"
        targets = select_targets(targets, test_names, f"is part of LaSOT's test set, but is not in {root.path}")
    elif subset == "train":
        targets = {name: reader for name, reader in targets.items() if name not in test_names}
    return Selection(targets, subset, ["train", "test", "all"])


def _find_sequence_directories(root: DirectoryIndex) -> Targets:
    readers: list[tuple[str, SequenceReader]] = []
    unlabeled: list[tuple[str, SequenceReader]] = []
    names_by_directory: dict[str, list[str]] = {}
    for outer in map(DirectoryIndex, root.list_subdirectories()):
        # LaSOT groups its sequences by class.
        pattern = rf"{re.escape(outer.path.name)}-\d+"
        inner = [DirectoryIndex(path) for path in outer.list_subdirectories() if re.fullmatch(pattern, path.name)]
        for directory in inner or [outer]:
            found = find_targets(directory, directory.path.name)
            readers += found
            names_by_directory.setdefault(outer.path.name.lower(), []).extend(name for name, _ in found)
            if not found and directory.has_frames():
                reason = f"{directory.path} has images but no ground-truth file with boxes"
                unlabeled.append((directory.path.name, create_failing_reader(reason)))
    targets = index_targets(readers + unlabeled if readers else [])
    if not targets or "list.txt" not in root:
        return targets
    names = []
    for name in match_case(targets, read_name_list(root["list.txt"])):
        # A listed directory may hold several targets.
        names += [name] if name in targets else names_by_directory.get(name.lower()) or [name]
    return select_targets(targets, names, f"is in {root['list.txt']}, but has no directory with ground truth")
