import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from tests.helpers import track_frames
from tracker import MultiTracker
from tracker.ops import numba as numba_backend
from tracker.ops import reference


@pytest.mark.parametrize("gpu_backend", [None, numba_backend, reference], ids=["cpu", "staged", "float buffer"])
def test_each_target_sees_its_own_camera(preset, gpu_backend, simulate_gpu, scene, frames):
    if gpu_backend:
        simulate_gpu(gpu_backend)
    x, y, w, h = scene.box(0)
    cameras = {
        "plain": (frames[:6], (x, y, w, h)),
        # The target's region hangs over this frame's right and lower borders.
        "cut": ([frame[:150, :90] for frame in frames[:6]], (x, y, w, h)),
        "mirror": ([torch.from_numpy(frame / 255).flip(1) for frame in frames[:6]], (320 - x - w, y, w, h)),
        "grey": ([frame[..., 1].astype(np.uint16) * 257 for frame in frames[:6]], (x, y, w, h)),
        "pil": ([Image.fromarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)) for frame in frames[:6]], (x, y, w, h)),
    }
    many = MultiTracker(preset, "cpu")
    gone = many.add(frames[0][:50, :50], (5, 5, 20, 20), "gone")
    keys = {name: many.add(clip[0], box, name) for name, (clip, box) in cameras.items()}
    many.remove(gone)
    results = [many.update({name: clip[index] for name, (clip, _) in cameras.items()}) for index in range(1, 6)]
    for name, (clip, box) in cameras.items():
        errors = np.abs([result[keys[name]].box for result in results] - track_frames(preset, clip, box))
        assert errors.max() <= (0.1 if gpu_backend else 0)


def test_refused_frames_change_nothing(scene, frames):
    many = MultiTracker("mosse", "cpu")
    many.add(frames[0], scene.box(0), "left")
    many.add(frames[0][:200], scene.box(0), "right")
    for wrong, message in [
        (frames[1], "expected {camera: frame}"),
        ({"left": frames[1]}, "no frame for the camera 'right'"),
        ({"left": frames[1], "right": frames[1]}, "started on 320x200"),
    ]:
        with pytest.raises(ValueError, match=message):
            many.update(wrong)
    result = many.update({"left": frames[1], "right": frames[1][:200]})[0]
    assert result.box == pytest.approx(track_frames("mosse", frames[:2], scene.box(0))[0], abs=1e-3)
