import sys
import threading
from contextlib import closing
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import cv2
import numpy as np
import pytest

from tests.helpers import read_images, write_video
from tracker import PRESETS, Config
from tracker.media import camera
from tracker.media.source import SourceFrame
from tracker.media.sources import open_source
from tracker.webcam.session import Session


@pytest.fixture
def session(frames):
    return Session("default", Config(), "cpu", frames[0], 25, print)


def drag(session, start, end):
    session.handle_press(start)
    session.handle_move(end)
    session.handle_release(end)


def get_boxes(session):
    return {number: result.box for number, (_, result) in session._targets.items()}


def test_dragging_and_keys(session, frames):
    # The view is twice the frame's size.
    drag(session, (100, 100), (101, 160))
    drag(session, (200, 160), (120, 100))
    drag(session, (600, 20), (900, 120))
    assert get_boxes(session) == {1: (60, 50, 40, 30), 2: (300, 10, 20, 50)}
    session.handle_key("space")
    session.track_frame(SourceFrame(9, 1, frames[9]))
    assert get_boxes(session)[1] == (60, 50, 40, 30)
    session.handle_right_click((620, 60))
    session.handle_key("p")
    assert (list(get_boxes(session)), session._tracker.config) == ([1], list(PRESETS.values())[1])
    session.handle_key("c")
    assert not get_boxes(session)


def test_a_recording_plays_at_the_true_speed(session, frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for start in (0, 10):
        session.handle_key("r")
        for index in (start + offset for offset in (1, 2, 5, 6, 10)):
            session.track_frame(SourceFrame(index, index / 25, frames[index]))
            session.render_view()
        session.handle_key("r")
    assert [(open_source(path).times * 25).round().tolist() for path in tmp_path.glob("*.mp4")] == [[0, 1, 4, 5, 9]] * 2


class Device:
    """A camera that numbers its frames, and is unplugged after 50."""

    def __init__(self, *_):
        self.count = 0

    def read(self):
        self.count += 1
        return self.count <= 50, np.full((60, 80, 3), self.count, np.uint8)

    def get(self, _):
        return 30

    def release(self):
        pass


def test_only_the_newest_frame_waits_and_unplugging_is_named(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", Device)
    with closing(camera.Camera("3")) as source:
        early = source.take_frame(0)
        source._thread.join()
        assert (early if early and early.image.max() == 50 else source.take_frame(1)).image.max() == 50
        with pytest.raises(OSError, match="camera 3 stopped sending frames"):
            source.take_frame(1)


def test_plain_messages(run, clip, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    assert "cannot read from missing.mp4" in run("webcam missing.mp4")[2]
    assert "never overwritten" in run("webcam clip.mp4 --record clip.mp4")[2]
    assert sys.platform != "linux" or "cannot open a window" in run("webcam clip.mp4")[2]
    monkeypatch.setattr(cv2, "VideoCapture", Device)
    monkeypatch.setattr(Device, "read", lambda _: (False, None))
    assert "cannot read from camera 0; check that it is plugged in" in run("webcam")[2]
    assert "secret" not in run("webcam unknown://me:secret@camera/a?key=secret")[2]


def test_a_file_stops_while_it_is_paused(tmp_path, frames):
    write_video(tmp_path / "clip.mp4", frames[:20], fps=200)
    with closing(camera.Camera(str(tmp_path / "clip.mp4"))) as source:
        source.is_paused = True
        assert (source.take_frame(0.3), source.has_ended) == (None, False)
        source.is_paused, indices = False, []
        while not source.has_ended:
            indices += [frame.index] if (frame := source.take_frame(1)) else []
    assert (indices[0] < 19, indices[-1]) == (True, 19)


def test_a_stream_is_read_until_it_stops(tmp_path, frames, monkeypatch):
    write_video(tmp_path / "clip.mkv", frames[:10])
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with closing(camera.Camera(f"http://127.0.0.1:{server.server_port}/clip.mkv")) as source:
            assert np.abs(source.first_frame.image - frames[0].astype(int)).mean() < 8
            with pytest.raises(OSError, match="stopped sending frames"):
                list(iter(partial(source.take_frame, 1), "never"))


def test_a_real_window_with_a_real_mouse(desktop, tmp_path, frames):
    write_video(tmp_path / "still.mp4", [frames[0]] * 5)
    desktop.start(
        "webcam", tmp_path / "still.mp4", "--loop", "--record", tmp_path / "out.mp4", "--out", tmp_path / "out.csv"
    )
    desktop.wait_until(lambda: desktop.capture_screen()[400, 600].any())
    desktop.send_input(
        "mousemove 400 300 click 1 mousemove 150 282 mousedown 1 mousemove 100 250 mousemove 68 200 mouseup 1"
    )
    desktop.wait_until(lambda: desktop.find_green().any() and (tmp_path / "out.csv").read_text().count("\n") > 1)
    rows, columns = np.nonzero(desktop.find_green()[200:])
    assert (columns.min(), columns.max(), rows.max() + 200) == pytest.approx((68, 150, 282), abs=6)
    desktop.send_input("mousemove 100 240 click 3")
    desktop.wait_until(lambda: not desktop.find_green().any())
    desktop.send_input("key q")
    assert desktop.program.wait(30) == 0
    assert len(read_images(tmp_path / "out.mp4")) > 1
    assert (tmp_path / "out.csv").read_text().splitlines()[1].endswith(",1,,34.00,100.00,41.00,41.00,1.000,1")
