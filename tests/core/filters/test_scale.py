import numpy as np
import pytest

from tests.helpers import create_texture
from tracker import Config
from tracker.core.filters.scale import ScaleFilter
from tracker.ops import numba as numba_backend
from tracker.ops.frames import Frame
from tracker.ops.signals import CPU
from tracker.ops.state import allocate_state
from tracker.ops.tables import FRAME, ROW, SCALE, Batch, Table


@pytest.mark.parametrize("zoom", [0.9, 0.97, 1.0, 1.05, 1.12])
def test_the_scale_filter_measures_a_zoom(zoom):
    frame, rows = Frame(create_texture(120, 120)), np.zeros(1, ROW)
    frames = Table.from_records(np.array([frame.describe()], FRAME), CPU)
    batch = Batch(Table.from_records(rows, CPU), frames, frames)
    scale = allocate_state(ScaleFilter.create(Config(), numba_backend, CPU), 1)
    rows["tasks"], rows["target_box"], rows["scale_rate"] = SCALE, (60, 60, 30, 30), 1
    scale.update(batch, scale.measure(batch))
    rows["target_box"][:, 2:], rows["growth"], rows["scale_gain"] = 30 / zoom, 1, 1
    scale.measure(batch)
    assert rows["growth"][0] == pytest.approx([zoom, zoom], abs=0.015)
