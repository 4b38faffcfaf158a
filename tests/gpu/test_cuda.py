import copy
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.helpers import create_loss_sequence, track_frames
from tracker import Config, MultiTracker, Tracker
from tracker.media.crowd import Crowd
from tracker.media.scene import Scene
from tracker.ops import reference
from tracker.runtime import backends
from tracker.runtime.queue import CudaQueue

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture
def clip(frames):
    return [frames[0], *create_loss_sequence(frames)]


@pytest.fixture
def without_triton(monkeypatch):
    monkeypatch.setattr(backends, "get_cuda_backend", lambda device: reference)


def compare_single_steps(config, scene, clip):
    """From a shared state, one step on CUDA and on the CPU. Differences in rounding would grow over several."""
    tracker, errors = Tracker(config, "cuda"), []
    tracker.init(clip[0], scene.box(0))
    for frame in clip[1:]:
        expected, result = copy.copy(tracker).to("cpu").update(frame), tracker.update(frame)
        assert result.visible == expected.visible
        errors.append(np.abs(np.subtract([*result.box, result.confidence], [*expected.box, expected.confidence])).max())
    return np.array(errors)


def test_each_step_equals_the_cpus(preset, scene, clip):
    # `deep` runs its backbone in half precision on a GPU.
    assert compare_single_steps(preset, scene, clip).max() < (0.25 if preset == "deep" else 0.1)


@pytest.mark.parametrize("name", ["default", "mosse", "acfn"])
def test_so_does_each_step_of_the_torch_backend_in_a_graph(name, scene, clip, without_triton):
    assert compare_single_steps(name, scene, clip).max() < 0.1


def test_so_does_each_step_on_a_grid_beyond_the_triton_kernels(scene, clip):
    assert compare_single_steps(Config(grid=66), scene, clip[:12]).max() < 0.1


def test_graphs_equal_eager_launches(preset, scene, clip, monkeypatch):
    replayed = track_frames(preset, clip, scene.box(0), "cuda")
    monkeypatch.setattr(CudaQueue, "capture", lambda self, functions, warm_up: functions)
    np.testing.assert_array_equal(replayed, track_frames(preset, clip, scene.box(0), "cuda"))


def test_host_frames_and_a_reused_device_frame_give_identical_boxes(preset):
    scene = Scene(1280, 720, 40)
    frames, tracker, boxes = list(scene.frames(12)), Tracker(preset, "cuda"), []
    planes = torch.from_numpy(frames[0]).cuda().permute(2, 0, 1).contiguous()
    tracker.init(planes, scene.box(0))
    for frame in frames[1:]:
        boxes.append(tracker.update(planes.copy_(torch.from_numpy(frame).permute(2, 0, 1))).box)
        with torch.cuda.stream(torch.cuda.Stream()):
            planes.zero_()
        torch.cuda.synchronize()
    np.testing.assert_array_equal(boxes, track_frames(preset, frames, scene.box(0), "cuda"))


def test_a_long_clip_repeats_exactly(scene, clip):
    np.testing.assert_array_equal(
        *(track_frames("default", (clip + clip[::-1]) * 20, scene.box(0), "cuda") for _ in range(2))
    )


def test_threads_capture_and_track_at_once(scene, clip):
    names = ["default", "mosse"] * 3
    with ThreadPoolExecutor(len(names)) as pool:
        boxes = list(pool.map(lambda name: track_frames(name, clip, scene.box(0), "cuda"), names))
    np.testing.assert_array_equal(boxes, [track_frames(name, clip, scene.box(0), "cuda") for name in names])


def test_a_frame_that_a_side_stream_is_still_writing(scene, clip):
    sources, streams = torch.from_numpy(np.array(clip)).cuda(), [torch.cuda.Stream() for _ in range(2)]
    tracker, frame, boxes = Tracker(device="cuda"), torch.zeros_like(sources[0]), []
    tracker.init(sources[0], scene.box(0))
    for index, source in enumerate(sources[1:]):
        with torch.cuda.stream(streams[index // 3 % 2]):
            torch.cuda._sleep(2_000_000)
            boxes.append(tracker.update(frame.copy_(source)).box)
    np.testing.assert_array_equal(boxes, track_frames("default", clip, scene.box(0), "cuda"))


@pytest.mark.parametrize("uses_triton", [True, False])
@pytest.mark.parametrize("name", ["default", "acfn"])
def test_a_callers_tf32_and_autocast_change_nothing(name, uses_triton, scene, clip, monkeypatch, request):
    if not uses_triton:
        request.getfixturevalue("without_triton")
    runs = []
    for precision in ("ieee", "tf32"):
        monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", precision)
        with torch.autocast("cuda", enabled=precision == "tf32"):
            runs.append(track_frames(name, clip[:12], scene.box(0), "cuda"))
    np.testing.assert_array_equal(*runs)


@pytest.mark.parametrize("name", ["default", "mosse"])
def test_a_target_gets_exactly_the_boxes_that_it_gets_alone(name, scene, clip):
    """Other targets come and go, in cameras of other sizes and types."""
    tracker, boxes = MultiTracker(name, "cuda"), []
    resident = torch.from_numpy(clip[0][:150, :200] / 255).cuda()
    first, key = tracker.add(resident, (20, 20, 40, 40), "resident"), tracker.add(clip[0], scene.box(0), "host")
    for index, frame in enumerate(clip[1:]):
        gray = frame[..., 1].astype(np.uint16) * 257
        boxes.append(tracker.update({"host": frame, "resident": resident, "gray": gray})[key].box)
        if index < 5:
            tracker.add(gray, (50 * index, 150, 30, 30), "gray")
        if index == 6:
            tracker.remove(first)
    np.testing.assert_array_equal(boxes, track_frames(name, clip, scene.box(0), "cuda"))


def test_a_crowd_is_followed_lost_and_found_with_no_capture_after_warming_up(monkeypatch):
    crowd, tracker = Crowd(1280, 720, 100), MultiTracker(device="cuda")
    tracker.warm_up(crowd.render_frame(0), 100)
    monkeypatch.setattr(CudaQueue, "capture", lambda *_: pytest.fail("a graph was captured"))
    ids = tracker.add_targets(crowd.render_frame(0), crowd.get_boxes(0))
    tracker.correct_targets(ids[::3], crowd.render_frame(0), crowd.get_boxes(0)[::3])
    for index in range(1, 60):
        results = tracker.update(crowd.render_frame(index, hidden_count=10 * (8 < index < 14)))
        if index == 13:
            assert np.flatnonzero(~results.visible).tolist() == list(range(0, 100, 10))
    assert results.visible.all()
    np.testing.assert_allclose(results.boxes, crowd.get_boxes(index), atol=6)


def test_two_boxes_on_one_object_go_to_its_owner():
    crowd, tracker = Crowd(320, 240, 4), MultiTracker(device="cuda")
    tracker.add_targets(frame := crowd.render_frame(0), crowd.get_boxes(0))
    for _ in range(12):
        tracker.update(frame)
    tracker.correct(0, frame, crowd.get_boxes(0)[3])
    assert tracker.update(frame).visible.tolist() == [False, True, True, True]


def test_the_automatic_device_for_mosse_follows_the_frames_and_the_target_count(scene, frames):
    tracker, many = Tracker("mosse"), MultiTracker("mosse")
    for frame in (torch.from_numpy(frames[0]).cuda(), frames[0]):
        tracker.init(frame, scene.box(0))
        assert tracker.device.type == ("cuda" if torch.is_tensor(frame) else "cpu")
    devices = [(many.add_targets(frames[0], [scene.box(0)] * count), many.device.type)[1] for count in (1, 63)]
    assert (devices, Tracker().device.type) == (["cpu", "cuda"], "cuda")
    assert many.update(frames[1]).visible.all()


def test_gpu_memory_is_flat(scene, clip):
    tracker, used_bytes = Tracker(device="cuda"), []
    tracker.init(clip[0], scene.box(0))
    for _ in range(2):
        for frame in (clip + clip[::-1]) * 30:
            tracker.update(frame)
        used_bytes.append(torch.cuda.memory_allocated())
    assert used_bytes[1] <= used_bytes[0]


def test_masks_on_cuda_equal_the_cpus(segment, scene, frames):
    masks = []
    for device in ("cpu", "cuda"):
        tracker = Tracker(replace(segment, mask_size=256, mask_interval=2), device)
        tracker.init(frames[0], scene.box(0))
        masks.append([tracker.update(frame).mask for frame in frames[1:6]][-1])
    # SAM 2 runs in bfloat16 on a GPU.
    assert np.logical_and(*masks).sum() > 0.9 * np.logical_or(*masks).sum()
