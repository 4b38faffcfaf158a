from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from tracker import Tracker
from tracker.media.source import VideoProperties
from tracker.media.sources import open_source


def track_frames(config, frames, box, device="cpu", **options):
    """The boxes (N - 1, 4) of a new tracker."""
    tracker = Tracker(config, device, **options)
    tracker.init(frames[0], box)
    return np.array([tracker.update(frame).box for frame in frames[1:]])


def create_texture(height, width, seed=0):
    noise = np.random.default_rng(seed).integers(0, 256, (height // 6 + 2, width // 6 + 2, 3), np.uint8)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


def write_sequence(directory, frames, boxes, images="img", truth="groundtruth_rect.txt"):
    (directory / images).mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, 1):
        cv2.imwrite(str(directory / images / f"{number}.png"), frame)
    np.savetxt(directory / truth, boxes, fmt="%.3f", delimiter=",")


def create_loss_sequence(frames):
    """The target is lost on the way, and comes back somewhere else."""
    return frames[1:9] + [create_texture(240, 320)] * 6 + [np.roll(frame, 150, 1) for frame in frames[9:25]]


def read_box_files(directory):
    return {path.name: np.loadtxt(path, delimiter=",").tolist() for path in Path(directory).glob("*.txt")}


def write_video(path, frames, fps=25):
    from tracker.media.writer import VideoWriter

    with closing(VideoWriter(Path(path), VideoProperties(fps))) as writer:
        for frame in frames:
            writer.write(frame)


def read_images(path):
    source = open_source(Path(path))
    return [frame.image for frame in source.read(range(len(source)))]
