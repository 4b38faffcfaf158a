"""Reading a detector's boxes from MOTChallenge, COCO and YOLO files."""

from pathlib import Path

from tracker.formats.detections.base import DetectionFile, FrameNames
from tracker.formats.detections.coco import read_coco
from tracker.formats.detections.mot import read_mot_detections
from tracker.formats.detections.yolo import read_yolo

__all__ = ["DetectionFile", "FrameNames", "read_detection_file"]


def read_detection_file(path: Path, frames: FrameNames) -> DetectionFile:
    """A directory is YOLO, a .json file COCO, and any other file MOTChallenge."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist; expected a MOTChallenge .txt, COCO .json or YOLO directory")
    if path.is_dir():
        return read_yolo(path, frames)
    return read_coco(path, frames) if path.suffix.lower() == ".json" else read_mot_detections(path, frames.frame_count)
