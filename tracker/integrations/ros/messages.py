"""Converting between boxes and the messages of vision_msgs 4."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tracker.result import Box

# Gives the class for a name such as "vision_msgs/msg/Point2D".
type MessageTypes = Callable[[str], Any]

DETECTION_ARRAY = "vision_msgs/msg/Detection2DArray"


def get_box(detection: Any) -> Box:
    center, width, height = detection.bbox.center.position, detection.bbox.size_x, detection.bbox.size_y
    return center.x - width / 2, center.y - height / 2, width, height


def get_best_hypothesis(detection: Any) -> tuple[str, float]:
    """The class and its score. Without a hypothesis, they are empty and 1."""
    pairs = ((result.hypothesis.class_id, result.hypothesis.score) for result in detection.results)
    return max(pairs, key=lambda pair: pair[1], default=("", 1.0))


def create_detection(types: MessageTypes, header: Any, name: str, label: str, box: Box, score: float) -> Any:
    def create(kind: str, package: str = "vision_msgs", **fields: Any) -> Any:
        return types(f"{package}/msg/{kind}")(**fields)

    x, y, width, height = box
    center = create("Pose2D", position=create("Point2D", x=x + width / 2, y=y + height / 2), theta=0.0)
    origin = create("Point", "geometry_msgs", x=0.0, y=0.0, z=0.0)
    orientation = create("Quaternion", "geometry_msgs", x=0.0, y=0.0, z=0.0, w=1.0)
    pose = create("Pose", "geometry_msgs", position=origin, orientation=orientation)
    hypothesis = create(
        "ObjectHypothesisWithPose",
        hypothesis=create("ObjectHypothesis", class_id=label, score=score),
        pose=create("PoseWithCovariance", "geometry_msgs", pose=pose, covariance=np.zeros(36)),
    )
    bounds = create("BoundingBox2D", center=center, size_x=width, size_y=height)
    return create("Detection2D", header=header, results=[hypothesis], bbox=bounds, id=name)
