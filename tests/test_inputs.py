import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from tests.helpers import track_frames
from tracker import MultiTracker, Tracker

BOX = (34.25, 99.5, 41.0, 40.5)


def read_only(frame):
    return np.frombuffer(frame.tobytes(), np.uint8).reshape(frame.shape)


COLOUR = {
    "bgra": lambda f: cv2.cvtColor(f, cv2.COLOR_BGR2BGRA),
    "uint16": lambda f: f.astype(np.uint16) * 257,
    "big-endian": lambda f: (f.astype(np.uint16) * 257).astype(">u2"),
    "float16": lambda f: (f / 255).astype(np.float16),
    "float32": lambda f: f / np.float32(255),
    "float64": lambda f: f / 255,
    "hwc tensor": torch.from_numpy,
    "chw tensor": lambda f: torch.from_numpy(f).permute(2, 0, 1).contiguous(),
    "tensor with grad": lambda f: (torch.from_numpy(f) / 255).requires_grad_(),
    "bfloat16": lambda f: (torch.from_numpy(f) / 255).bfloat16(),
    "negative strides": lambda f: f[::-1, ::-1].copy()[::-1, ::-1],
    "padded rows": lambda f: np.pad(f, ((0, 0), (0, 5), (0, 0)))[:, :-5],
    "read-only": read_only,
    "pil": lambda f: Image.fromarray(f[..., ::-1]),
}
GREY = {
    "hw": lambda g: g,
    "hw1": lambda g: g[..., None],
    "1hw tensor": lambda g: torch.from_numpy(g)[None],
    "pil": Image.fromarray,
    "pil palette": lambda g: Image.fromarray(g).convert("P"),
}


@pytest.mark.parametrize("form", COLOUR)
def test_every_form_of_a_colour_frame_tracks_alike(preset, form, frames):
    # Half precision rounds the pixels themselves, which may tip `acfn` into other steps of size.
    clip, tolerance = frames[:4], (2.5 if preset == "acfn" else 1) if "float16" in form else 0.3
    boxes = track_frames(preset, [COLOUR[form](frame) for frame in clip], BOX)
    np.testing.assert_allclose(boxes, track_frames(preset, clip, BOX), atol=tolerance)


@pytest.mark.parametrize("form", GREY)
def test_every_form_of_a_grey_frame_tracks_alike(preset, form, frames):
    clip = [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in frames[:4]]
    expected = track_frames(preset, [cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR) for frame in clip], BOX)
    np.testing.assert_allclose(track_frames(preset, [GREY[form](f) for f in clip], BOX), expected, atol=0.1)


@pytest.mark.parametrize(
    ("convert", "value_range"),
    [
        (lambda frame: frame / np.float32(4) - 20, (-20, 43.75)),
        (lambda frame: frame.astype(np.int16) * 100 - 9000, np.array([-9000, 16500])),
        (lambda frame: torch.from_numpy(frame.astype(np.uint16) * 16), [0, 4080]),
    ],
    ids=["celsius", "int16", "12 bits"],
)
def test_a_value_range_maps_to_black_and_white(convert, value_range, frames):
    boxes = track_frames("default", [convert(frame) for frame in frames[:4]], BOX, value_range=value_range)
    np.testing.assert_allclose(boxes, track_frames("default", frames[:4], BOX), atol=0.05)


@pytest.mark.parametrize(
    ("value_range", "error"),
    [((5, 5), ValueError), ((9, 1), ValueError), ((0, np.inf), ValueError), ((0, 1, 2), ValueError), (255, TypeError)],
)
def test_bad_value_ranges_are_refused(value_range, error):
    with pytest.raises(error, match="value_range is"):
        Tracker("mosse", "cpu", value_range=value_range)


def test_rgb_order(frames):
    flipped, expected = [frame[..., ::-1].copy() for frame in frames[:6]], track_frames("default", frames[:6], BOX)
    np.testing.assert_array_equal(track_frames("default", flipped, BOX, color="rgb"), expected)
    assert not np.array_equal(track_frames("default", flipped, BOX), expected)


@pytest.mark.parametrize("form", [list, np.array, np.float32, torch.tensor, lambda box: tuple(torch.tensor(box))])
def test_every_form_of_a_box(form, frames):
    np.testing.assert_array_equal(track_frames("mosse", frames[:3], form(BOX)), track_frames("mosse", frames[:3], BOX))


@pytest.fixture
def running(frames):
    """A tracker in mid-sequence, which must carry on as if nothing had happened."""
    tracker = Tracker(device="cpu")
    tracker.init(frames[0], BOX)
    yield tracker
    assert tracker.update(frames[1]).box == tuple(track_frames("default", frames[:2], BOX)[0])


@pytest.mark.parametrize(
    ("frame", "error", "message"),
    [
        (None, TypeError, "frame is None"),
        ("a.jpg", TypeError, "frame is a str"),
        (np.zeros((0, 0, 3), np.uint8), ValueError, "empty"),
        (torch.zeros(0), ValueError, "empty"),
        (np.zeros((240, 320, 2), np.uint8), ValueError, r"\(240, 320, 2\)"),
        (torch.zeros(1, 3, 240, 320), ValueError, "CxHxW"),
        (np.zeros((240, 320, 3), np.int64), TypeError, "int64"),
        (torch.zeros(240, 320, dtype=torch.bool), TypeError, "bool"),
        (np.zeros((240, 320), np.int16), ValueError, "int16.*value_range"),
        (np.full((240, 320, 3), 200.0), ValueError, "200.*0..1"),
        (torch.full((3, 240, 320), -2.0), ValueError, "-2.*0..1"),
    ],
)
def test_bad_frames_are_refused(running, frame, error, message):
    with pytest.raises(error, match=message):
        running.update(frame)
    with pytest.raises(error, match=message):
        running.init(frame, BOX)


@pytest.mark.parametrize(
    ("box", "error", "message"),
    [
        ((5, 5, 0, 9), ValueError, "at least 1"),
        ((5, 5, 9, -9), ValueError, "at least 1"),
        ((0.2, 0.3, 0.1, 0.1), ValueError, "in pixels"),
        ((np.nan, 5, 9, 9), ValueError, "finite"),
        ((5, 5, np.inf, 9), ValueError, "finite"),
        ((100, 5, 9, 9), ValueError, "wholly outside the 100x80 frame"),
        ((5, -9, 9, 9), ValueError, "wholly outside"),
        ((0, 0, 1e30, 9), ValueError, "times the size"),
        ((), ValueError, "four numbers"),
        (np.ones((2, 4)), ValueError, "four numbers"),
        (None, TypeError, "four numbers"),
        (("1", "2", "3", "4"), TypeError, "four numbers"),
    ],
)
def test_bad_boxes_are_refused(running, box, error, message):
    with pytest.raises(error, match=message):
        running.init(np.zeros((80, 100), np.uint8), box)


def test_a_changed_size_is_refused(running, frames):
    with pytest.raises(ValueError, match=r"320x200.*320x240"):
        running.update(frames[1][:200])
    many = MultiTracker("mosse", "cpu")
    key = many.add(frames[0], BOX)
    with pytest.raises(ValueError, match="320x200"):
        many.add(frames[0][:200], BOX)
    assert list(many.update(frames[1])) == [key]


def test_update_needs_init(frames):
    with pytest.raises(RuntimeError, match="init"):
        Tracker(device="cpu").update(frames[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"device": "cuda"}, "no CUDA GPU"), ({"device": "gpu"}, "'gpu'"), ({"color": "hsv"}, "'hsv'")],
)
def test_bad_options_are_refused(options, message, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match=message):
        Tracker(**options)
