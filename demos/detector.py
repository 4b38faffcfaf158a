"""Run a detector on every tenth frame, and the tracker on all of them."""

import cv2
import numpy as np

from tracker import Tracker
from tracker.boxes import compute_iou
from tracker.media.scene import Scene


def detect(frame: np.ndarray) -> tuple[int, ...] | None:
    """The box round the largest orange disc, if there is one. Put your own detector here."""
    orange = cv2.inRange(cv2.cvtColor(frame, cv2.COLOR_BGR2HSV), np.array([4, 110, 140]), np.array([25, 255, 255]))
    blobs, _ = cv2.findContours(orange, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    discs = [blob for blob in blobs if cv2.contourArea(blob) > max(2 * cv2.minEnclosingCircle(blob)[1] ** 2, 900)]
    return tuple(cv2.boundingRect(max(discs, key=cv2.contourArea))) if discs else None


scene, tracker, boxes = Scene(), Tracker(), []
tracker.init(scene.frame(0), scene.box(0))
for index in range(1, 100):
    frame = scene.frame(index)
    boxes.append(tracker.update(frame).box)
    if index % 10 == 0 and (box := detect(frame)):
        tracker.correct(frame, box)

truth = [scene.box(index) for index in range(1, 100)]
print(f"mean overlap with the truth: {compute_iou(np.array(boxes), np.array(truth)).mean():.2f}")
