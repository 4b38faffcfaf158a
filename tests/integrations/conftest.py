import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from tracker.integrations.ros.messages import create_detection

# The fields of vision_msgs 4, which rosbags does not include.
VISION = {
    "Point2D": "float64 x\nfloat64 y",
    "Pose2D": "vision_msgs/Point2D position\nfloat64 theta",
    "BoundingBox2D": "vision_msgs/Pose2D center\nfloat64 size_x\nfloat64 size_y",
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "ObjectHypothesisWithPose": "vision_msgs/ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose",
    "Detection2D": "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox2D bbox\nstring id",
    "Detection2DArray": "std_msgs/Header header\nDetection2D[] detections",
}


class Ros:
    """Makes messages, each of which has been through serialisation."""

    def __init__(self, store=Stores.ROS2_HUMBLE):
        self.store = get_typestore(store)
        for name, fields in VISION.items():
            self.store.register(get_types_from_msg(fields, f"vision_msgs/msg/{name}"))
        self.type = self.store.types.__getitem__

    def wire(self, message):
        return self.store.deserialize_cdr(self.store.serialize_cdr(message, message.__msgtype__), message.__msgtype__)

    def header(self, index):
        stamp = self.type("builtin_interfaces/msg/Time")(1_700_000_000 + index // 25, index % 25 * 40_000_000)
        return self.type("std_msgs/msg/Header")(stamp, "eye")

    def image(self, pixels, index=0, encoding="bgr8", height=None):
        rows = np.pad(np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, 6)))
        layout = height or len(rows), pixels.shape[1], encoding, int(pixels.dtype.byteorder == ">"), rows.shape[1]
        return self.wire(self.type("sensor_msgs/msg/Image")(self.header(index), *layout, rows.ravel()))

    def targets(self, index, **boxes):
        def make(name, *fields):
            return self.type(f"vision_msgs/msg/{name}")(*fields)

        header = self.header(index)
        boxes = {
            n: make("BoundingBox2D", make("Pose2D", make("Point2D", x + w / 2, y + h / 2), 0), w, h)
            for n, (x, y, w, h) in boxes.items()
        }
        return self.wire(
            make("Detection2DArray", header, [make("Detection2D", header, [], box, n) for n, box in boxes.items()])
        )

    def detections(self, index, label, *boxes):
        found = [create_detection(self.type, self.header(index), "", label, box, 0.9) for box in boxes]
        return self.wire(self.type("vision_msgs/msg/Detection2DArray")(self.header(index), found))


@pytest.fixture(scope="session")
def ros():
    return Ros()


@pytest.fixture
def rclpy(monkeypatch, ros):
    """A stand-in that passes serialised messages between one node's topics. `spin` delivers `script`."""
    fake, topics = MagicMock(), {}
    node = fake.create_node.return_value

    def publish(topic, message):
        fake.sent.append((topic, message))
        if topic in topics:
            topics[topic](ros.wire(message))

    fake.sent, fake.script = [], []
    node.declare_parameter = lambda name, value: SimpleNamespace(value="cpu" if name == "device" else value)
    node.create_publisher = lambda kind, topic, qos: SimpleNamespace(publish=lambda message: publish(topic, message))
    node.create_subscription.side_effect = lambda kind, topic, call, qos: (
        topics.update({topic: call}) or SimpleNamespace(topic_name=topic)
    )
    fake.spin = lambda node: [publish(*pair) for pair in fake.script]
    modules = {
        "rclpy": fake,
        "rclpy.executors": SimpleNamespace(ExternalShutdownException=InterruptedError),
        "rclpy.qos": SimpleNamespace(QoSProfile=dict, ReliabilityPolicy=SimpleNamespace(BEST_EFFORT="best effort")),
        "rosidl_runtime_py.utilities": SimpleNamespace(get_message=ros.type),
        "geometry_msgs.msg": SimpleNamespace(Twist=lambda: SimpleNamespace(angular=SimpleNamespace(z=0.0))),
        "vision_msgs.msg": SimpleNamespace(Detection2DArray=ros.type("vision_msgs/msg/Detection2DArray")),
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    yield fake
    sys.modules.pop("tracker.integrations.ros.node", None)
