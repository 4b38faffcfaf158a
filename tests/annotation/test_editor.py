import shlex
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import write_video
from tracker import MultiTracker
from tracker.annotation import Direction
from tracker.annotation.editor import Editor
from tracker.annotation.tracking import Job
from tracker.media.sources import open_source


@pytest.fixture
def job(tmp_path, frames):
    write_video(tmp_path / "clip.mp4", frames[:20])
    return Job(open_source(tmp_path / "clip.mp4"), range(20), {}, Direction.BOTH, partial(MultiTracker, "mosse", "cpu"))


def drag(editor, start, end):
    editor.handle_press(start)
    editor.handle_move(end)
    editor.handle_release(end)


def press_keys(editor, *names):
    for name in names:
        editor.handle_key(name, name if len(name) == 1 else "")
        editor.render_view()


def test_adding_labeling_correcting_and_removing(job):
    # The view is twice the frame's size.
    editor = Editor(job, None, lambda: None)
    drag(editor, (68, 200), (150, 282))
    press_keys(editor, "l", "q", "b", "backspace", "return", "right", "right")
    drag(editor, (400, 100), (500, 200))
    press_keys(editor, "return", "end", "left", "tab")
    drag(editor, (100, 100), (180, 180))
    press_keys(editor, "right", "x", "n")
    drag(editor, (20, 20), (60, 60))
    editor.handle_right_click((30, 30))
    assert {key: (target.label, target.keyframes) for key, target in job.targets.items()} == {
        1: ("q", {0: (34, 100, 41, 41), 18: (50, 50, 40, 40), 19: None}),
        2: ("", {2: (200, 50, 50, 50)}),
    }
    press_keys(editor, "return")
    assert editor.is_open
    press_keys(editor, "return")
    assert (editor.is_open, editor.is_accepted) == (False, True)


def test_escape_cancels_tracking(job):
    editor = Editor(job, None, lambda: editor.handle_key("escape", ""))
    drag(editor, (68, 200), (150, 282))
    press_keys(editor, "return", "return")
    assert (editor.is_open, editor.is_accepted) == (True, False)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_it_says_to_pass_a_box(run, job, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    status, _, error = run("track clip.mp4")
    assert (status, "pass --box" in error) == (1, True)


def test_a_real_window_prints_a_command_that_repeats_its_run(desktop, run, job, scene):
    def find_timeline(color):
        return (desktop.capture_screen()[494, :860] == color).all(1)

    def drag_box(index):
        x, y, width, height = (round(2 * value) for value in scene.box(index))
        desktop.send_input(f"mousemove {43 * index + 20} 494 click 1 mousemove {x} {y} mousedown 1")
        desktop.send_input(f"mousemove {x + width} {y + height} mouseup 1")
        desktop.wait_until(lambda: find_timeline((255, 220, 0))[43 * index + 20])

    desktop.start("track", "clip.mp4", "--out", "first.csv")
    desktop.wait_until(lambda: find_timeline((70, 70, 70)).any())
    drag_box(5)
    desktop.send_input("key Return")
    desktop.wait_until(lambda: find_timeline((60, 230, 80))[-1] and find_timeline((255, 255, 255))[215])
    drag_box(15)
    while desktop.program.poll() is None:
        desktop.send_input("key Return sleep 0.2")
    error = desktop.program.stderr.read()
    assert desktop.program.returncode == 0, error
    boxes = np.loadtxt("first.csv", delimiter=",", skiprows=1)[:, 1:5]
    np.testing.assert_allclose(boxes, [scene.box(index) for index in range(20)], atol=4)
    _, *arguments = shlex.split(error.partition("To repeat this run: ")[2].splitlines()[0])
    assert run(" ".join(arguments).replace("first.csv", "second.csv"))[0] == 0
    assert Path("second.csv").read_text() == Path("first.csv").read_text()
