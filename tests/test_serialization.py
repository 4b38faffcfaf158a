"""Copies, pickles, and the behavior of release 0.3.0."""

import copy
import json
import lzma
import pickle
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import create_loss_sequence
from tests.stored.scenario import FRAME_COUNT, PICKLED_FRAME, run_scenario, start_scenario
from tracker import PRESETS, Config, MultiTracker, Tracker
from tracker.boxes import compute_iou
from tracker.ops.state import list_tensors
from tracker.serialization.schema import list_stored_tensors

STORED = Path(__file__).parent / "stored"
TRAJECTORIES = json.loads((STORED / "trajectories.json").read_text())


def load_pickle(name):
    return pickle.loads(lzma.decompress((STORED / f"{name}.pickle.xz").read_bytes()))


def assert_follows(name, rows, expected):
    """The presets that follow their papers keep the release's boxes. The others must stay on the same targets.

    The first frames agree to the stored precision. Later, discrete choices amplify differences in rounding.
    """
    rows, expected = np.array(rows), np.array(expected)
    if PRESETS[name].has_refiner:
        # The release found the target one frame after its return, so the frame of the return may differ.
        is_settled = (expected[..., 5] == 1) | (expected[..., 4] < 0.5)
        np.testing.assert_array_equal(rows[..., 5][is_settled], expected[..., 5][is_settled])
        assert compute_iou(rows[is_settled][:, :4], expected[is_settled][:, :4]).min() > 0.7
    else:
        np.testing.assert_array_equal(rows[..., 5], expected[..., 5])
        np.testing.assert_allclose(np.delete(rows[:2], 4, 2), np.delete(expected[:2], 4, 2), atol=0.02)
        np.testing.assert_allclose(rows[..., :4], expected[..., :4], atol=2)


@pytest.fixture
def released_preset(preset):
    if preset not in TRAJECTORIES:
        pytest.skip("release 0.3.0 does not have it")
    return preset


def test_a_preset_follows_its_stored_trajectory(released_preset):
    expected = TRAJECTORIES[released_preset]["from_start"]
    rows = run_scenario(start_scenario(PRESETS[released_preset]), range(1, len(expected) + 1))
    assert_follows(released_preset, rows, expected)


def test_a_pickle_in_format_1_has_its_maps_and_goes_on_as_it_did(released_preset):
    tracker, expected = load_pickle(f"format-1-{released_preset}"), TRAJECTORIES[released_preset]
    assert (tracker.ids, tracker.config) == ((0, 1), Config.preset(released_preset, grid=16))
    sums = [[get_map(key).values.sum() for get_map in (tracker.attention_map, tracker.response_map)] for key in (0, 1)]
    np.testing.assert_allclose(sums, expected["map_sums"], atol=1e-3)
    assert_follows(
        released_preset, run_scenario(tracker, range(PICKLED_FRAME + 1, FRAME_COUNT)), expected["from_pickle"]
    )


def test_the_schema_stores_every_tensor_once(preset):
    model = Tracker(preset, "cpu")._engine.runner.model
    assert sorted(id(tensor) for _, tensor in list_stored_tensors(model)) == sorted(map(id, list_tensors(model)))


def test_a_tracker_without_targets_keeps_its_options():
    tracker = copy.deepcopy(Tracker("mosse", "cpu", color="rgb", value_range=(20, 40)))
    tracker.init(frame := 20 + 20 * np.eye(60), (9, 9, 20, 20))
    assert tracker.update(frame).visible


def test_a_copy_made_at_any_frame_carries_on_identically(preset, scene, frames):
    ways = cycle([copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t)), lambda t: copy.copy(t).to("cpu")])
    original = MultiTracker(preset, "cpu")
    original.add(frames[0], scene.box(0), "left")
    original.add(frames[0], (200, 100, 40, 30), "left")
    twin = next(ways)(original)
    for index, frame in enumerate(create_loss_sequence(frames)):
        assert twin.update(frame, index / 30) == original.update(frame, index / 30)
        twin = next(ways)(twin) if index % 3 == 0 else twin
    np.testing.assert_array_equal(twin.response_map(1).values, original.response_map(1).values)


def test_a_pickle_in_format_1_opens_whole(scene, frames):
    """It holds one target that was followed for five frames of the scene, and then lost in a black one."""
    many = load_pickle("format-1")
    assert (many.ids, many.config.grid) == ((0,), 16)
    result = [many.update({"left": frames[index]}, (index + 1) / 30) for index in range(6, 12)][-1][0]
    assert result.visible
    assert result.box == pytest.approx(scene.box(11), abs=8)


def test_a_pickle_from_a_gpu_or_from_the_future(scene, frames):
    tracker, twin = Tracker(device="cpu"), Tracker.__new__(Tracker)
    tracker.init(frames[0], scene.box(0))
    twin.__setstate__(tracker.__getstate__() | {"device": "cuda:63"})
    assert twin.update(frames[1]).box == pytest.approx(tracker.update(frames[1]).box, abs=0.5)
    with pytest.raises(ValueError, match="format 99"):
        twin.__setstate__(tracker.__getstate__() | {"format": 99})
