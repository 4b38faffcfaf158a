"""The GPU's host code, on a simulated queue."""

import copy
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tests.helpers import create_loss_sequence
from tracker import PRESETS, Config, MultiTracker, Tracker
from tracker.core.model import Model
from tracker.core.recovery.scanner import TileScanner
from tracker.media.scene import Scene
from tracker.ops import reference
from tracker.ops.state import allocate_state, list_tensors
from tracker.ops.tables import ALL_TASKS, FRAME, ROW, Batch, Table
from tracker.profiling.workload import count_transfers, measure_workload
from tracker.runtime import backends

META = torch.device("meta")
LARGE_SCENE = Scene(1280, 720, 40)
LAYOUTS = {
    "bgr": lambda frame: frame,
    "reversed": lambda frame: frame[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
    "bgra": lambda frame: np.dstack([frame, frame[..., 0]]),
    "planar float": lambda frame: (torch.from_numpy(frame) / 255).permute(2, 0, 1).contiguous(),
    "gray uint16": lambda frame: frame[..., 1].astype(np.uint16) * 257,
}


def run_large_scene(config, convert=LAYOUTS["bgr"], **options):
    """The target is lost and found again, so that tiles are staged too. Return the results and the state."""
    tracker = Tracker(config, "cpu", **options)
    tracker.init(convert(LARGE_SCENE.frame(0)), LARGE_SCENE.box(0))
    frames = (LARGE_SCENE.ground(index) if 4 < index < 9 else LARGE_SCENE.frame(index) for index in range(1, 12))
    return [tracker.update(convert(frame)) for frame in frames], tracker.__getstate__()["arrays"]


def assert_same_run(actual, expected):
    assert actual[0] == expected[0]
    for name, array in actual[1].items():
        # A background tile is resampled once more, which can change its last bit.
        np.testing.assert_allclose(array, expected[1][name], rtol=0, atol=int(name == "appearance/background"))


def test_uploading_windows_changes_no_result(preset, simulate_gpu):
    expected = run_large_scene(preset)
    simulate_gpu()
    assert_same_run(run_large_scene(preset), expected)


@pytest.mark.parametrize("color", ["bgr", "rgb"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_is_uploaded_correctly(layout, color, simulate_gpu):
    expected = run_large_scene("default", LAYOUTS[layout], color=color)
    simulate_gpu()
    results, _ = run_large_scene("default", LAYOUTS[layout], color=color)
    # Staging can make a frame interleaved, which Numba samples with another order of rounding.
    np.testing.assert_allclose([result.box for result in results], [result.box for result in expected[0]], atol=0.05)


def run_changing_targets(scene, frames):
    tracker, boxes = MultiTracker(device="cpu"), []
    tracker.warm_up(frames[0], 5)
    tracker.add(frames[0], scene.box(0))
    for index, frame in enumerate(create_loss_sequence(frames)):
        boxes += tracker.update(frame, motion=(1, 0)).boxes.tolist()
        if index in (2, 3, 4, 10):
            tracker.add(frame, (25 * index, 150, 22, 30))
        if index in (6, 12):
            tracker.remove(tracker.ids[1])
    return boxes


def test_padded_batches_equal_the_cpu_and_capture_nothing_after_warming_up(scene, frames, simulate_gpu):
    expected, queue = run_changing_targets(scene, frames), simulate_gpu()
    MultiTracker(device="cpu").warm_up(frames[0], 5)
    warm_up_captures = queue.capture_count
    np.testing.assert_array_equal(run_changing_targets(scene, frames), expected)
    assert queue.capture_count == 2 * warm_up_captures


def test_each_step_of_the_reference_backend_equals_numbas(preset, scene, frames, simulate_gpu):
    """Each starts from a shared state, because differences in rounding would grow over several steps."""
    tracker = Tracker(preset, "cpu")
    tracker.init(frames[0], scene.box(0))
    simulate_gpu(reference)
    twin = Tracker(preset, "cpu")
    twin.init(frames[0], scene.box(0))
    for frame in create_loss_sequence(frames)[:16]:
        expected, result = tracker.update(frame), twin.update(frame)
        assert [*result.box, result.confidence] == pytest.approx([*expected.box, expected.confidence], abs=0.1)
        twin = copy.copy(tracker)


@pytest.mark.parametrize("level", [0, 97, 255])
def test_the_reference_backend_does_not_track_a_flat_frame(preset, level, scene, frames, simulate_gpu):
    simulate_gpu(reference)
    tracker = Tracker(preset, "cpu")
    tracker.init(frames[0], scene.box(0))
    assert not tracker.update(np.full_like(frames[0], level)).visible


def test_the_default_workload_is_within_its_budget():
    pytest.importorskip("triton")
    figures = measure_workload(Config())
    assert figures["Launches, one target"] <= figures["Launches, targets in any phases"] <= 60
    assert figures["Device MB for each target"] <= 4
    assert figures["Synchronizations, with motion hints"] == 1
    assert figures["Synchronizations, with lost targets"] == 2
    assert 0.3 < figures["Uploaded MB, 80 px in 1080p"] <= 0.8


def test_many_windows_upload_the_frame_once():
    assert 1920 * 1080 * 3 < count_transfers(Config(), 24, hidden_count=3)[1] < 1920 * 1080 * 3 + 100_000


class HostAccessGuard(TorchDispatchMode):
    """Refuses any operation that touches a tensor off the meta device, or makes one from host data."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        devices = {t.device for t in tree_leaves([args, kwargs, result]) if isinstance(t, torch.Tensor)}
        if devices - {META} or "lift_fresh" in str(function):
            raise RuntimeError(f"{function} touches the host")
        return result


@pytest.mark.parametrize(
    "fault",
    [lambda t: t.sum().item(), lambda t: bool(t[0] > 0), torch.Tensor.cpu, torch.nonzero, lambda t: t * torch.ones(())],
    ids=["item", "branch", "copy", "shape", "host tensor"],
)
def test_the_guard_catches_faults(fault):
    tensor = torch.ones(3, device=META)
    with pytest.raises((RuntimeError, NotImplementedError)), HostAccessGuard():
        fault(tensor)


def check_capturable(config):
    # Meta tensors have no values, so reading one, or making a shape from one, raises.
    model, frames = (
        allocate_state(Model.create(config, reference, META), 3),
        Table.from_records(np.zeros(3, FRAME), META),
    )
    batch = Batch(Table.from_records(np.zeros(3, ROW), META), frames, frames, torch.empty(9, device=META))
    tensors, indices = list(list_tensors(model)), torch.empty(3, dtype=torch.int64, device=META)
    for guard in (nullcontext(), HostAccessGuard()):  # As before a capture, a first run creates the constants.
        with guard:
            model.learn(batch, ALL_TASKS, model.measure(batch, ALL_TASKS))
            if config.recover:
                scanner = TileScanner.allocate(model, 3)
                scanner.load(batch, model, indices)
                scanner.scan(batch)
    assert all(new is old for new, old in zip(list_tensors(model), tensors, strict=True))


def test_a_step_reads_nothing_on_the_host_and_updates_its_state_in_place(preset):
    check_capturable(PRESETS[preset])


def test_so_does_a_step_with_other_settings():
    check_capturable(Config(combination="sum", recrop=True, attention_on_features=0.5))


def test_without_triton_cuda_gets_the_reference_backend_and_one_warning(monkeypatch):
    def fail_to_build(*_):
        raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr(torch.cuda, "device", fail_to_build)
    with pytest.warns(UserWarning, match="Triton cannot run on cuda:63") as caught:
        assert [backends.get_cuda_backend(torch.device("cuda", 63)) for _ in range(2)] == [reference] * 2
    assert len(caught) == 1
