"""The scenario behind `trajectories.json` and `format-1-PRESET.pickle.xz`, which release 0.3.0 produced.

Two cameras have one target each. The right camera is black for some frames, which include the pickled one. The
pickled trackers have `grid=16`, to keep the files small.

`acfn`'s trajectory from the start ends at frame 11. After it, modules tie: a one-ulp change in the pixels moves the
release's own boxes by up to 5 px.
"""

from functools import cache

from tracker import MultiTracker
from tracker.media.scene import Scene

FRAME_COUNT, PICKLED_FRAME = 18, 9
BLACK_FRAMES = range(7, 12)


@cache
def get_scenes():
    return {"left": Scene(320, 240), "right": Scene(400, 260)}


def render_frames(index):
    frames = {camera: scene.frame(index) for camera, scene in get_scenes().items()}
    return frames | {"right": frames["right"] * (index not in BLACK_FRAMES)}


def start_scenario(config):
    tracker = MultiTracker(config, "cpu")
    for camera, scene in get_scenes().items():
        tracker.add(scene.frame(0), scene.box(0), camera)
    return tracker


def run_scenario(tracker, frame_indices):
    """For each frame and target: x, y, w, h, confidence, visible and the two components of the velocity."""
    updates = (tracker.update(render_frames(index), index / 30) for index in frame_indices)
    return [[[*r.box, r.confidence, r.visible, *r.velocity] for r in results.values()] for results in updates]
