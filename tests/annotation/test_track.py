"""`tracker track` with several objects, keyframes and effects."""

import csv
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.helpers import create_texture, read_images, write_sequence, write_video
from tests.media.videos import encode_video, zero_packet
from tracker import MultiTracker
from tracker.annotation.blur import Blur
from tracker.annotation.follow import FollowingCrop
from tracker.annotation.targets import read_keyframes
from tracker.formats.exports.base import TrackedObject
from tracker.media import source


@pytest.fixture
def track(run, frames, tmp_path):
    """Run the command on 30 frames at 25 a second, and return its rows."""
    write_video(tmp_path / "clip.mp4", frames[:30])

    def track(options, path="clip.mp4"):
        status, out, track.messages = run(f"track {path} {options}")
        assert status == 0, track.messages
        return list(csv.DictReader(out.splitlines()))

    return track


def format_box(box):
    return ",".join(map(str, box))


def get_boxes(rows):
    return np.array([[float(row[key]) for key in "xywh"] for row in rows])


@pytest.mark.parametrize(
    ("index", "options", "expected"),
    [
        (10, "@10", range(10, 30)),
        (10, "@0.41s --end 0:00.8", range(10, 21)),
        (10, " --start 10", range(10, 30)),
        (20, " --end 20 --start 4 --direction backward", range(4, 21)),
        (15, "@15 --direction backward", range(16)),
        (15, "@15 --direction both", range(30)),
    ],
)
def test_any_part_in_any_direction(index, options, expected, track, scene):
    rows = track(f"--box {format_box(scene.box(index))}{options}")
    assert [int(row["frame"]) for row in rows] == list(expected)
    np.testing.assert_allclose(get_boxes(rows), [scene.box(i) for i in expected], atol=4)


def test_two_boxes_are_two_targets_and_labels_stay_text(track, scene):
    rows = track(f"--box =flower={format_box(scene.box(0))} --box 200,60,50,50@28")
    assert [(row["frame"], row["time"], row["id"], row["label"]) for row in rows[-3:]] == [
        ("28", "1.120", "2", ""),
        ("29", "1.160", "1", "'=flower"),
        ("29", "1.160", "2", ""),
    ]


def test_between_keyframes_the_direction_that_holds_is_used(track, frames, scene, tmp_path):
    # After a cut at frame 12, only the run from the second keyframe has the target.
    after = [255 - np.roll(frame, 150, 1) for frame in frames[12:30]]
    truth = np.array([np.add(scene.box(index), (150 * (index >= 12), 0, 0, 0)) for index in range(30)])
    write_sequence(tmp_path / "cut", frames[:12] + after, truth)
    Path("keys.csv").write_text(f"frame,x,y,w,h\n0,{format_box(truth[0])}\n24,{format_box(truth[24])}\n27,,,,\n")
    rows = track("--keyframes keys.csv", "cut/img")
    np.testing.assert_allclose(get_boxes(rows), truth[:27], atol=4)
    np.testing.assert_allclose(get_boxes(rows)[24], truth[24], atol=0.006)
    track(f"--box {format_box(truth[0])}", "cut/img")
    assert "Target 1 was lost in frames 12-" in track.messages


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frame,id,x,y,w,h\n3,1,1,2,3,4\n3,1,1,2,3,4", "line 3.*second row"),
        ("frame,x,y,w,h\n3.5,1,2,3,4", "line 2.*whole number"),
        ("frame,x,y,w,h\n3,1,,3,4", "line 2.*part of a box"),
        ("x,y,w,h\n1,2,3,4", "no header with a frame"),
    ],
)
def test_invalid_keyframes_are_refused(text, message, tmp_path):
    (tmp_path / "keys.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_keyframes(tmp_path / "keys.csv", {})


def test_keyframes_as_a_spreadsheet_saves_them(tmp_path):
    text = '\ufeffMy boxes\r\n\r\nLabel;Frame;xmin;ymin;xmax;ymax\r\n"a;b";3;1;2;4;6\r\n;;;;;\r\n\'=c;4;1;2;4;6\r\n'
    (tmp_path / "keys.csv").write_bytes(text.encode())
    read_keyframes(tmp_path / "keys.csv", targets := {})
    assert [(t.label, t.keyframes) for t in targets.values()] == [("a;b", {3: (1, 2, 3, 4)}), ("=c", {4: (1, 2, 3, 4)})]


def test_a_damaged_frame_is_reported_and_the_tracker_gets_the_true_times(track, frames, scene, tmp_path, monkeypatch):
    encode_video(path := tmp_path / "a.mp4", frames[:6], [0, 40, 80, 200, 240, 400], "mjpeg")
    zero_packet(path, 2)
    times, update = [], MultiTracker.update
    monkeypatch.setattr(
        MultiTracker, "update", lambda self, frame, time: times.append(time) or update(self, frame, time)
    )
    assert [row["frame"] for row in track(f"--box {format_box(scene.box(0))}", "a.mp4")] == list("01345")
    assert (times, "lacks frames 2" in track.messages) == (pytest.approx([0, 0.04, 0.2, 0.24, 0.4]), True)


def test_twelve_bit_frames_are_tracked_and_drawn(track, frames, scene, tmp_path):
    write_sequence(tmp_path / "deep", [frame.astype(np.uint16) * 16 for frame in frames[:8]], [])
    rows = track(f"--box {format_box(scene.box(0))} --video out.mp4", "deep/img")
    np.testing.assert_allclose(get_boxes(rows)[7], scene.box(7), atol=2)
    assert read_images("out.mp4")[0].std() > 0.7 * frames[0].std()


def test_memory_does_not_grow_with_a_backward_runs_length(track, frames, monkeypatch):
    monkeypatch.setattr(source, "_BACKWARD_BYTES", 20 * frames[0].nbytes)
    write_video("long.avi", frames * 8)
    track("--box 34,99,41,41 --preset mosse")
    tracemalloc.start()
    track("--box 34,99,41,41 --direction backward --preset mosse --out out.csv", "long.avi")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * frames[0].nbytes


def test_blur_removes_the_targets_detail_and_nothing_else(track, frames, scene):
    def measure_detail(image, box):
        x, y, width, height = map(round, box)
        return np.abs(cv2.Laplacian(image[y : y + height, x : x + width], cv2.CV_32F)).mean()

    track(f"--box {format_box(scene.box(0))} --blur --video out.mp4 --out images:saved")
    for images in (read_images("out.mp4"), read_images("saved")):
        for index in (0, 15, 29):
            assert measure_detail(images[index], scene.box(index)) < 0.2 * measure_detail(
                frames[index], scene.box(index)
            )
        assert measure_detail(images[0], (250, 20, 50, 200)) > 0.5 * measure_detail(frames[0], (250, 20, 50, 200))


def test_cover_grows_while_a_target_is_briefly_lost():
    blur, box, widths = Blur(), (100, 100, 40, 40), []
    for time, confidence in ((0, 1), (0.1, 0.7), (0.5, 0), (2, 0), (9, 0)):
        regions = blur.find_regions(time, [TrackedObject(1, "", box, confidence, confidence > 0)])
        widths += [corners[2] - corners[0] for corners, _ in regions]
    assert (len(widths), widths[0] > 40, (np.diff(widths) > 0).all()) == (4, True, True)


def test_follow_keeps_the_target_in_a_crop_that_does_not_shake(track, scene):
    track(f"--box {format_box(scene.box(0))} --follow 96x80 --video out.mp4")
    for image in read_images("out.mp4"):
        assert (image.shape, (image[..., 2].astype(int) - image[..., 0] > 60).sum() > 800) == ((80, 96, 3), True)
    crop, image = FollowingCrop((96, 80), (320, 240), None), create_texture(240, 320)
    shaking = ([TrackedObject(1, "", (150 + 6 * (i % 2), 100, 20, 20), 1, True)] for i in range(50))
    crops = np.array([crop.crop_frame(image, index / 25, objects) for index, objects in enumerate(shaking)], float)
    assert np.abs(np.diff(crops[30:], axis=0)).mean() < 0.05 * np.abs(image[:, 6:] - image[:, :-6].astype(float)).mean()
