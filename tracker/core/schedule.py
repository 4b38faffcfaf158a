"""Which tasks are due on which frame. They are spread over `interval` frames, to even out the frames' cost."""

import numpy as np

from tracker.config import Config
from tracker.ops.constants import BACKGROUND_GRID
from tracker.ops.tables import COLORS, LEARN, LOCATE, MATCH, REFINE, SCALE, SOLVE, STORE, TREE
from tracker.result import Array

# The appearance buffer has this many levels. Each keeps samples twice as far apart as the level before.
_LEVEL_COUNT, _LEVEL_SLOTS = 8, 3
# Slot 0 always holds the first frame.
SLOT_COUNT = 1 + _LEVEL_COUNT * _LEVEL_SLOTS


def list_tasks(config: Config) -> int:
    """All tasks that `config` uses."""
    optional = (
        SCALE * (config.scale == "filter"),
        (REFINE | COLORS) * config.has_refiner,
        SOLVE * (config.filter == "bacf"),
        TREE * (config.attention != "none"),
        STORE * config.recover,
        MATCH * config.has_matcher,
    )
    return LOCATE | LEARN | sum(optional)


def build_schedule(config: Config) -> list[int]:
    """The tasks of each frame of an interval. The refiner and the scale filter alternate where the interval is even."""
    schedule = [LOCATE | LEARN | MATCH] * config.interval
    for index, task in enumerate((COLORS, SOLVE, STORE, TREE)):
        schedule[index % config.interval] |= task
    for phase in range(config.interval):
        schedule[phase] |= REFINE * (phase % 2 == 0) | SCALE * (phase % 2 != config.interval % 2)
    return [tasks & list_tasks(config) for tasks in schedule]


def _build_slot_schedule() -> Array:
    """As in the Tower of Hanoi, a sample's level is the number of trailing zeros of its number."""
    numbers = np.arange(1, (_LEVEL_SLOTS << _LEVEL_COUNT) + 1)
    levels = np.log2(numbers & -numbers).astype(int).clip(max=_LEVEL_COUNT - 1)
    return 1 + levels * _LEVEL_SLOTS + (numbers >> levels + 1) % _LEVEL_SLOTS


# The slot that each successive sample replaces. It repeats.
SLOT_SCHEDULE = _build_slot_schedule()
# Each background tile as a cxcywh fraction of the frame.
BACKGROUND_BOXES = np.array([(x + 0.5, y + 0.5, 1, 1) for y, x in np.ndindex(*[BACKGROUND_GRID] * 2)]) / BACKGROUND_GRID
