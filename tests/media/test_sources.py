import os

import av
import cv2
import numpy as np
import pytest

from tests.helpers import read_images
from tests.media.videos import create_numbered_image, encode_video, read_number, zero_packet
from tracker.media import source as source_module
from tracker.media.drawing import convert_to_bytes, estimate_value_range
from tracker.media.images import list_image_names
from tracker.media.sources import open_source

IMAGES = [create_numbered_image(index) for index in range(60)]


def read_pairs(source, indices=None):
    return [(frame.index, read_number(frame.image)) for frame in source.read(indices or range(len(source)))]


@pytest.mark.parametrize(
    "names",
    [
        ["a1.png", "A2.PNG", "a10.bmp", "b1.png"],
        ["99.9.png", "100.0.png", "100.04.png", "100.2.png"],
        ["frame.png", "frame (2).png", "frame (10).png"],
        ["1.1.png", "1.2.png", "1.10.png"],
        ["v1.9.png", "v1.11.png"],
        ["1.jpg", "2.jfif", "3.jpg"],
    ],
)
def test_images_are_in_natural_order(names, tmp_path):
    for name in [*names, "._a1.png", "notes.txt"]:
        (tmp_path / name).touch()
    assert list_image_names(tmp_path) == names


@pytest.mark.parametrize(("dtype", "offset"), [(np.uint16, 7000), (np.int16, -300), (np.float32, 20), (np.int32, 9e4)])
def test_every_page_of_a_deep_gray_tiff_is_read_and_visible(dtype, offset, tmp_path):
    pages = [(image[..., 0].astype(float) + offset).astype(dtype) for image in IMAGES[:20]]
    cv2.imwritemulti(str(tmp_path / "stack.tif"), pages)
    cv2.imwrite(str(tmp_path / "t.tif"), pages[0])
    assert len(read_images(tmp_path)) == 21
    images = read_images(tmp_path / "stack.tif")
    np.testing.assert_array_equal(images, np.stack([pages] * 3, 3))
    assert np.ptp(convert_to_bytes(images[0], estimate_value_range(images[0]))) > 190


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"bf": "3"}),
        ("take:1.mkv", "libx264", {"x264-params": "open-gop=1"}),
        ("a.ts", "libx264", {}),
        ("a.h264", "libx264", {}),
        ("a.avi", "libx264", {}),
        ("a.avi", "mpeg4", {"qmax": "3"}),
        (os.fsdecode(b"caf\xe9.webm"), "libvpx-vp9", {}),
    ],
    ids=ascii,
)
def test_any_range_is_read_in_either_direction(name, codec, options, tmp_path, monkeypatch):
    monkeypatch.setattr(source_module, "_BACKWARD_BYTES", 7 * IMAGES[0].nbytes)
    encode_video(path := tmp_path / f"new{os.path.splitext(name)[1]}", IMAGES, codec=codec, options=options)  # noqa: PTH122
    source = open_source(path.rename(tmp_path / name))
    for indices in (range(60), range(23, 41), range(59, 60), range(59, -1, -1)):
        assert read_pairs(source, indices) == [(index, index) for index in indices]
    assert (len(source), source.fps, source.damaged_frames, source.is_truncated) == (
        60,
        pytest.approx(25),
        set(),
        False,
    )


@pytest.mark.parametrize(
    ("name", "codec", "header_size"),
    [("a.mp4", "libx264", 0), ("a.avi", "mjpeg", 0), ("a.avi", "mjpeg", 8), ("a.mkv", "mjpeg", 4)],
)
def test_frames_keep_their_numbers_after_damage(name, codec, header_size, tmp_path):
    options = {"x264-params": "keyint=1"} if codec == "libx264" else {}
    encode_video(tmp_path / name, IMAGES, codec=codec, options=options, cluster_time_limit="200")
    zero_packet(tmp_path / name, 20, header_size)
    source = open_source(tmp_path / name)
    pairs = read_pairs(source)
    assert pairs == [(index, index) for index in range(60) if index not in source.damaged_frames]
    # Matroska continues at the next cluster.
    assert {20} <= source.damaged_frames <= (set(range(20, 26)) if name == "a.mkv" else {20})


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_truncated_file_is_reported(name, tmp_path):
    encode_video(path := tmp_path / name, IMAGES, codec="mjpeg", movflags="faststart")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    source = open_source(path)
    assert (source.is_truncated, read_pairs(source)[:20]) == (True, [(index, index) for index in range(20)])


def test_a_variable_rate_and_longer_audio_are_not_damage(tmp_path):
    times = np.cumsum([0] + [40] * 29 + [80] * 20 + [13] * 10).tolist()
    encode_video(tmp_path / "a.mkv", IMAGES, times, audio=("aac", 6))
    source = open_source(tmp_path / "a.mkv")
    assert read_pairs(source) == [(index, index) for index in range(60)]
    assert ((source.times * 1000).round().tolist(), source.damaged_frames, source.is_truncated) == (times, set(), False)


def test_a_file_trimmed_by_stream_copy_starts_at_its_edit(tmp_path):
    encode_video(tmp_path / "whole.mp4", IMAGES)
    with av.open(tmp_path / "whole.mp4") as whole, av.open(tmp_path / "trimmed.mp4", "w") as trimmed:
        stream = trimmed.add_stream_from_template(whole.streams.video[0])
        for packet in (packet for packet in whole.demux() if packet.size):
            shift = 5 * packet.duration
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
            trimmed.mux(packet)
    source = open_source(tmp_path / "trimmed.mp4")
    assert read_pairs(source) == [(index, index + 5) for index in range(55)]
    assert (source.damaged_frames, source.is_truncated) == (set(), False)


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_orientation_is_applied(quarter_turns, is_mirrored, tmp_path):
    image = np.zeros((48, 64, 3), np.uint8)
    image[:16, :32] = 255
    encode_video(tmp_path / "a.mp4", [image], prepare=lambda s: s.set_display_rotation(90 * quarter_turns, is_mirrored))
    # The angle is counterclockwise, and the mirroring follows it.
    expected = np.rot90(image, quarter_turns)[:, :: -1 if is_mirrored else 1]
    np.testing.assert_array_equal(read_images(tmp_path / "a.mp4")[0] > 127, expected > 127)


def test_deep_gray_video_keeps_its_values(tmp_path):
    encode_video(tmp_path / "a.mkv", [image := IMAGES[3][..., 0].astype(np.uint16) + 7000], codec="ffv1")
    np.testing.assert_array_equal(read_images(tmp_path / "a.mkv")[0][..., 2], image)
