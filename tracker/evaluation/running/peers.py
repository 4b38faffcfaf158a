"""OpenCV's trackers, for comparison."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from tracker.evaluation.running.batches import Observation
from tracker.evaluation.running.outputs import convert_output, round_box
from tracker.result import Array, Box

INSTALL_HINT = "OpenCV's trackers need opencv-contrib-python-headless in place of the installed wheel"


@dataclass(frozen=True)
class PeerInfo:
    """`weights` maps a field of the tracker's parameters to a word in its ONNX file's name."""

    class_name: str
    weights: dict[str, str] = field(default_factory=dict)


PEERS = {
    "opencv-mosse": PeerInfo("TrackerMOSSE"),
    "opencv-kcf": PeerInfo("TrackerKCF"),
    "opencv-csrt": PeerInfo("TrackerCSRT"),
    "opencv-nano": PeerInfo("TrackerNano", {"backbone": "backbone", "neckhead": "head"}),
    "opencv-vit": PeerInfo("TrackerVit", {"net": "vit"}),
}


def list_available_peers() -> list[str]:
    """Return the peers of the installed OpenCV that need no weights. Only its contrib wheels have any."""
    return [name for name, info in PEERS.items() if _get_factory(name) and not info.weights]


def find_peer_weights(name: str, directory: Path | None) -> dict[str, Path]:
    """Return the path for each field of `PeerInfo.weights`."""
    paths = {}
    for field_name, word in PEERS[name].weights.items():
        if directory is None or not directory.is_dir():
            raise ValueError(f"--peer-weights is {directory or 'missing'}; {name} needs a directory with *{word}*.onnx")
        matches = sorted(p for p in directory.glob(f"*{word}*.onnx", case_sensitive=False) if p.name[0] != ".")
        if len(matches) != 1:
            names = ", ".join(path.name for path in matches) or "none"
            raise ValueError(f"{name} needs one file *{word}*.onnx in {directory}, which has {names}")
        paths[field_name] = matches[0].absolute()
    return paths


def create_peer(name: str, weights: dict[str, Path]) -> Any:
    if not (factory := _get_factory(name)):
        raise ValueError(f"the installed OpenCV has no {name}: {INSTALL_HINT}")
    if not weights:
        return factory()
    parameters = getattr(cv2, f"{PEERS[name].class_name}_Params")()
    for field_name, path in weights.items():
        setattr(parameters, field_name, str(path))
    try:
        return factory(parameters)
    except cv2.error as error:
        raise ValueError(f"{name} cannot load {' and '.join(map(str, weights.values()))}: {error}") from None


def _get_factory(name: str) -> Any:
    """Only `cv2.legacy` has MOSSE."""
    factory_name = f"{PEERS[name].class_name}_create"
    return getattr(cv2, factory_name, None) or getattr(getattr(cv2, "legacy", None), factory_name, None)


class PeerTracker:
    """A peer that reports a failure, or raises an error for a box at the frame's edge, keeps its last box."""

    def __init__(self, name: str, weights: dict[str, Path]) -> None:
        self._name, self._peer, self._is_initialized = name, create_peer(name, weights), False
        self._box: Box

    def initialize(self, frame: Array, box: Array) -> float:
        if frame.dtype != np.uint8:
            raise ValueError(f"frame holds {frame.dtype}; {self._name} needs 8-bit images")
        self._box, start_time = tuple(box), time.perf_counter()
        with suppress(cv2.error):
            self._peer.init(frame, round_box(box))
            self._is_initialized = True
        return time.perf_counter() - start_time

    def update(self, frame: Array) -> Observation:
        output, start_time = None, time.perf_counter()
        with suppress(cv2.error):
            output = self._peer.update(frame) if self._is_initialized else None
        observation = convert_output(self._peer, output, self._box, time.perf_counter() - start_time)
        self._box = observation.box
        return observation
