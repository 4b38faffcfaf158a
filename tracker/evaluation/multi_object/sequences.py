"""Sequences in MOTChallenge's layout: NAME/img1, NAME/gt/gt.txt, NAME/det/det.txt and NAME/seqinfo.ini."""

from configparser import ConfigParser
from configparser import Error as ConfigError
from dataclasses import dataclass
from pathlib import Path

from tracker.evaluation.datasets.directory import DirectoryIndex
from tracker.evaluation.datasets.frame_sources import ImageSource, open_images
from tracker.formats.text import read_lines
from tracker.media.source import DEFAULT_FPS


@dataclass(frozen=True)
class MotSequence:
    """A test sequence has no `truth_path`."""

    name: str
    frames: ImageSource
    frame_rate: float
    truth_path: Path | None
    detection_path: Path


def find_sequence_directories(root: Path) -> list[Path]:
    """`root` is one sequence, holds them, or holds a `train` directory that does. Any other layout gives none."""
    if not root.is_dir():
        return []
    if "img1" in (index := DirectoryIndex(root)):
        return [root]
    directories = [path for path in index.list_subdirectories() if (path / "img1").is_dir()]
    return directories or (find_sequence_directories(index["train"]) if "train" in index else [])


def open_sequence(directory: Path, detections: Path | None) -> MotSequence:
    """`detections` replaces the public ones. It is a file, or a directory with NAME.txt."""
    name, index = directory.resolve().name, DirectoryIndex(directory)
    if not len(frames := open_images(index["img1"])):
        raise ValueError(f"{index['img1']} holds no images")
    frame_rate, frame_count = DEFAULT_FPS, len(frames)
    if "seqinfo.ini" in index:
        parser, path = ConfigParser(interpolation=None, strict=False), index["seqinfo.ini"]
        try:
            parser.read_file(read_lines(path))
            section = parser[parser.sections()[0]]
            frame_rate, frame_count = (
                section.getfloat("frameRate", frame_rate),
                section.getint("seqLength", frame_count),
            )
        except (ConfigError, IndexError, ValueError):
            raise ValueError(
                f"{path} is not readable; expected [Sequence], and a numeric frameRate and seqLength"
            ) from None
        if frame_count != len(frames) or not frame_rate > 0:
            raise ValueError(
                f"{path} states {frame_count} frames at {frame_rate:g} a second; there are {len(frames)} images"
            )
    truth_path = DirectoryIndex(index["gt"])["gt.txt"] if "gt" in index else None
    if detections is None:
        detections = DirectoryIndex(index["det"])["det.txt"] if "det" in index else directory / "det/det.txt"
    elif detections.is_dir():
        detections = DirectoryIndex(detections)[f"{name}.txt"]
    return MotSequence(name, frames, frame_rate, truth_path, detections.absolute())
