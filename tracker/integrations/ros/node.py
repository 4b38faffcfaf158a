"""The ROS 2 node: `python -m tracker.integrations.ros.node --ros-args -r image:=/camera/image_raw`."""

import inspect
from contextlib import suppress
from typing import Any

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rosidl_runtime_py.utilities import get_message

from tracker.config import DETECTION_SETTINGS
from tracker.detection_tracker import DetectionTracker
from tracker.integrations.ros.detection_relay import MAX_DELAY, DetectionRelay
from tracker.integrations.ros.messages import DETECTION_ARRAY
from tracker.integrations.ros.relay import Relay
from tracker.startup import prepare_process
from tracker.trackers import MultiTracker

_IMAGE_TIMEOUT = 5.0


def attach(node: Any) -> None:
    """Give an rclpy node the tracker's parameters, topics and timer."""
    preset, device, compressed = (
        node.declare_parameter(*pair).value
        for pair in (("preset", "default"), ("device", "auto"), ("compressed", False))
    )
    # A parameter cannot be None, so two zeros stand for the default range.
    value_range = tuple(node.declare_parameter("value_range", [0.0, 0.0]).value)
    limits = value_range if any(value_range) else None
    defaults = inspect.signature(DetectionTracker).parameters
    thresholds = {
        name: node.declare_parameter(name, float(defaults[name].default)).value for name in DETECTION_SETTINGS
    }

    def warn(text: str) -> None:
        node.get_logger().warning(text)

    # Tracks are published as boxes, so detected objects need no masks.
    objects = DetectionTracker(
        "default" if preset == "segment" else preset, device, max_delay=MAX_DELAY, value_range=limits, **thresholds
    )
    detection_relay = DetectionRelay(objects, warn)
    relay = Relay(MultiTracker(preset, device, value_range=limits), detection_relay, get_message, warn)
    detections = get_message(DETECTION_ARRAY)
    tracks = node.create_publisher(detections, "tracks", 10)

    def on_image(message: Any) -> None:
        if (found := relay.on_image(message)) is not None:
            tracks.publish(found)

    # Best effort matches any camera, and a depth of one keeps the newest image alone.
    newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
    kind = get_message("sensor_msgs/msg/CompressedImage" if compressed else "sensor_msgs/msg/Image")
    images = node.create_subscription(kind, "image", on_image, newest)
    node.create_subscription(detections, "targets", relay.on_targets, 10)
    node.create_subscription(detections, "detections", detection_relay.on_detections, newest)
    node.create_timer(_IMAGE_TIMEOUT, lambda: relay.check_images(images.topic_name))


def main() -> None:
    prepare_process()
    rclpy.init()
    node = rclpy.create_node("tracker")
    try:
        attach(node)
        with suppress(KeyboardInterrupt, ExternalShutdownException):
            rclpy.spin(node)
    finally:
        node.destroy_node()
        rclpy.try_shutdown()


if __name__ == "__main__":
    main()
