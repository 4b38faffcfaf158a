import runpy
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin, Writer

from tracker import DetectionTracker, MultiTracker, __version__
from tracker.integrations.ros.detection_relay import MAX_DELAY, DetectionRelay
from tracker.integrations.ros.relay import Relay
from tracker.media.ros_images import to_frame
from tracker.media.sources import open_source

ROOT = Path(__file__).parents[2]
BGR = np.full((6, 8, 3), (40, 120, 200), np.uint8)
# The same colour by BT.601, in video range.
Y, U, V = 132, 81, 169


def mosaic(order):
    return np.tile(np.uint8([{"b": 40, "g": 120, "r": 200}[letter] for letter in order]).reshape(2, 2), (3, 4))


@pytest.mark.parametrize(
    ("encoding", "pixels"),
    [
        ("bgr8", BGR),
        ("rgb8", BGR[..., ::-1]),
        ("rgba8", np.dstack([BGR[..., ::-1], BGR[..., 0]])),
        ("bgra8", np.dstack([BGR, BGR[..., 0]])),
        ("rgb16", (BGR[..., ::-1] * np.uint16(256)).astype(">u2")),
        ("bgr16", BGR * np.uint16(256)),
        ("8UC3", BGR),
        ("32FC3", BGR / np.float32(255)),
        *((f"bayer_{order}8", mosaic(order)) for order in ("rggb", "bggr", "gbrg", "grbg")),
        ("uyvy", np.tile(np.uint8([[U, Y], [V, Y]]), (6, 4, 1))),
        ("yuv422_yuy2", np.tile(np.uint8([[Y, U], [Y, V]]), (6, 4, 1))),
        ("nv21", np.vstack([np.full((6, 8), Y, np.uint8), np.tile(np.uint8([V, U]), (3, 4))])),
    ],
)
def test_encodings_with_padded_rows(ros, encoding, pixels):
    frame = to_frame(ros.image(pixels, encoding=encoding, height=6))
    np.testing.assert_allclose(frame[..., :3] * {1: 1, 2: 1 / 256, 4: 255}[frame.itemsize], BGR, atol=2.5)


def test_nv24_has_a_color_for_each_pixel(ros):
    brightness, colors = np.full((6, 10), Y, np.uint8), np.tile(np.uint8([U, V, 128, 128]), (6, 5))
    data = np.concatenate([brightness.ravel(), colors.ravel()])
    frame = to_frame(ros.wire(ros.type("sensor_msgs/msg/Image")(ros.header(0), 6, 7, "nv24", 0, 10, data)))
    np.testing.assert_allclose(frame, np.where(np.arange(7)[:, None] % 2, 135, BGR[:, :7]), atol=2.5)


def test_grey_and_compressed_images(ros):
    np.testing.assert_array_equal(to_frame(ros.image(mosaic("rggb"), encoding="mono8"))[..., 0], mosaic("rggb"))
    message = ros.type("sensor_msgs/msg/CompressedImage")(ros.header(0), "png", cv2.imencode(".png", BGR)[1].ravel())
    np.testing.assert_array_equal(to_frame(ros.wire(message)), BGR)


@pytest.fixture
def relay(ros):
    warnings = []
    detections = DetectionRelay(DetectionTracker(device="cpu", max_delay=MAX_DELAY), warnings.append)
    return Relay(MultiTracker(device="cpu"), detections, ros.type, warnings.append), warnings


def boxes(message):
    found = {detection.id: detection.bbox for detection in message.detections}
    return {
        n: (b.center.position.x - b.size_x / 2, b.center.position.y - b.size_y / 2, b.size_x, b.size_y)
        for n, b in found.items()
    }


def test_targets_are_started_corrected_and_dropped(ros, relay, scene, frames):
    relay, warnings = relay
    relay.on_targets(ros.targets(0, flower=scene.box(0)))
    for index in range(25):
        answer = ros.wire(relay.on_image(ros.image(frames[index], index)))
        assert answer.header == ros.header(index)
        if index == 5:
            relay.on_targets(ros.targets(5, roof=(60, 10, 50, 40)))
        if index == 8:
            assert set(boxes(answer)) == {"flower", "roof"}
            relay.on_targets(ros.targets(8, roof=(0, 0, 0, 0)))
        if index == 23:
            # A slow detector's box, a third larger than the tracker's.
            relay.on_targets(ros.targets(12, flower=np.add(scene.box(12), (-8, -8, 16, 16))))
    assert boxes(answer) == {"flower": pytest.approx(np.add(scene.box(24), (-6, -6, 12, 12)), abs=5)}
    assert answer.detections[0].results[0].hypothesis.score > 0.7
    assert not relay.on_image(ros.image(frames[0] * 0, 25)).detections
    assert not warnings


def test_problems_are_warnings_and_the_node_goes_on(ros, relay, scene, frames):
    relay, warnings = relay
    relay.check_images("/image")
    assert relay.on_image(ros.image(frames[0], encoding="8SC3")) is None
    assert relay.on_image(ros.image(frames[0], height=999)) is None
    relay.on_image(ros.image(frames[0]))
    relay.on_targets(ros.targets(0, away=(900, 0, 9, 9), flower=scene.box(0), **{"": scene.box(0)}))
    assert list(boxes(relay.on_image(ros.image(frames[1], 1)))) == ["flower"]
    assert not relay.on_image(ros.image(frames[2][:100], 2)).detections
    relay.check_images("/image")
    expected = "no image is arriving on /image", "'8SC3'", "do not fit", "no id", "wholly outside", "changed size"
    assert all(words in warning for words, warning in zip(expected, warnings, strict=True))


@pytest.mark.parametrize("script", ["tracker/integrations/ros/node.py", "demos/ros2.py"])
def test_the_node_and_its_demo(script, ros, rclpy, scene, frames):
    rclpy.script = [
        ("targets", ros.targets(0, flower=scene.box(0))),
        *(("image", ros.image(frames[at], at)) for at in range(4)),
    ]
    runpy.run_path(str(ROOT / script), run_name="__main__")
    sent = dict(rclpy.sent)
    assert boxes(sent["tracks"]) == {"flower": pytest.approx(scene.box(3), abs=2)}
    assert rclpy.create_node().create_subscription.call_args_list[0].args[3] == {
        "depth": 1,
        "reliability": "best effort",
    }
    assert script.endswith("node.py") or sent["cmd_vel"].angular.z > 0.5


def test_the_packaged_node_gives_ids_to_late_detections(ros, rclpy, scene, frames):
    package, images = ROOT / "ros/attentional_tracker_ros", [("image", ros.image(frames[i], i)) for i in range(14)]
    late, broken = ros.detections(3, "flower", scene.box(3)), ros.detections(12, "flower", (np.nan, 0, 9, 9))
    script = ("detections", ros.detections(0, "flower")), *images[:11], ("detections", late), *images[11:13]
    rclpy.script = [*script, ("detections", broken), images[13]]
    node = ElementTree.parse(package / "launch/tracker.launch.xml").find("node")
    runpy.run_path(str(package / "scripts" / node.get("exec")))
    tracks = dict(rclpy.sent)["tracks"]
    assert boxes(tracks) == {"0": pytest.approx(scene.box(13), abs=4)}
    assert tracks.detections[0].results[0].hypothesis.class_id == "flower"
    assert "nan" in rclpy.create_node().get_logger().warning.call_args.args[0]
    topics = {call.args[1] for call in rclpy.create_node().create_subscription.call_args_list}
    assert {remap.get("from") for remap in node.iter("remap")} <= {*topics, "tracks"}
    manifest = ElementTree.parse(package / "package.xml")
    assert (manifest.findtext("name"), manifest.findtext("version")) == (node.get("pkg"), __version__)


def test_the_node_takes_a_value_range(ros, rclpy, scene, frames):
    parameters = {"device": "cpu", "value_range": [-300.0, -45.0]}
    rclpy.create_node().declare_parameter = lambda name, value: SimpleNamespace(value=parameters.get(name, value))
    images = [ros.image(frames[index][..., 1].astype(np.int16) - 300, index, "16SC1") for index in range(4)]
    rclpy.script = [("targets", ros.targets(0, flower=scene.box(0))), *(("image", image) for image in images)]
    runpy.run_path(str(ROOT / "tracker/integrations/ros/node.py"), run_name="__main__")
    assert boxes(dict(rclpy.sent)["tracks"]) == {"flower": pytest.approx(scene.box(3), abs=2)}


@pytest.mark.parametrize("storage", [StoragePlugin.SQLITE3, StoragePlugin.MCAP])
def test_track_reads_a_bag(storage, ros, run, tmp_path, scene, frames):
    with Writer(tmp_path / "bag", version=9, storage_plugin=storage) as bag:
        links = [
            bag.add_connection(topic, "sensor_msgs/msg/Image", typestore=ros.store) for topic in ("/left", "/right")
        ]
        early = bag.add_connection("/status", "std_msgs/msg/Header", typestore=ros.store)
        bag.write(early, 0, ros.store.serialize_cdr(ros.header(0), early.msgtype))
        for index in range(6):
            for link, frame in zip(links, (frames[index][..., ::-1], frames[0] * 0), strict=True):
                bag.write(
                    link,
                    9 * 10**9 + index * 40_000_000,
                    ros.store.serialize_cdr(ros.image(frame, index, "rgb8"), link.msgtype),
                )
    line = f"track bag --box {','.join(map(str, scene.box(0)))}"
    assert "has images on /left, /right; choose one with --topic" in run(line)[2]
    status, rows, _ = run(f"{line} --topic /left --video out.mp4")
    assert (status, len(rows.splitlines())) == (0, 7)
    assert [float(value) for value in rows.splitlines()[-1].split(",")[1:5]] == pytest.approx(scene.box(5), abs=2)
    assert open_source(tmp_path / "out.mp4").fps == pytest.approx(25, abs=0.01)
    rows = run(f"track bag --topic /left --box {','.join(map(str, scene.box(5)))} --start 2 --direction backward")[1]
    assert [float(value) for value in rows.splitlines()[1].split(",")[:5]] == pytest.approx([2, *scene.box(2)], abs=2)
    (tmp_path / "junk.bag").write_text("junk")
    assert "not a readable bag" in run("track junk.bag --box 1,1,9,9")[2]
