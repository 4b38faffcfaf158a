"""A simulated pan-tilt camera that keeps its target centred, in closed loop."""

import numpy as np

from tracker import Tracker
from tracker.media.scene import Scene

VIEW, RATE, GAIN, TOP_SPEED = np.array([200, 150]), 30, 0.4, 25
world = Scene(960, 720)


def look(index: int, aim: np.ndarray) -> np.ndarray:
    """What a camera aimed at a point of the world sees. Put your own camera here."""
    left, top = aim - VIEW // 2
    return world.frame(index)[top : top + VIEW[1], left : left + VIEW[0]]


def true_centre(index: int) -> np.ndarray:
    x, y, w, h = world.box(index)
    return np.array([x + w / 2, y + h / 2])


aim, size = true_centre(0).round().astype(int), np.array(world.box(0)[2:])
tracker = Tracker()
tracker.warm_up(look(0, aim))
tracker.init(look(0, aim), (*(VIEW - size) / 2, *size))

turn, errors = np.zeros(2, int), []
for index in range(1, 120):
    aim += turn
    # Turning one way moves the picture the other. With that hint, the velocity is the target's own.
    result = tracker.update(look(index, aim), timestamp=index / RATE, motion=-turn)
    x, y, w, h = result.box
    error = np.array([x + w / 2, y + h / 2]) - VIEW / 2
    wanted = GAIN * error + np.array(result.velocity) / RATE
    turn = wanted.clip(-TOP_SPEED, TOP_SPEED).round().astype(int) * result.visible
    errors.append(np.hypot(*(true_centre(index) - aim)))

print(f"mean distance from the centre of the view, in pixels: {np.mean(errors):.1f}")
