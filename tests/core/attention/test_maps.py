import math

import numpy as np
import pytest
import torch

from tests.helpers import create_texture, track_frames
from tracker import Config, Tracker
from tracker.core.attention.estimator import AttentionEstimator, compute_blend_weight


def test_the_published_combinations():
    window, foreground = torch.tensor([[0.0, 0.5, 1.0]]), torch.tensor([[[1.0, 0.2, 0.6]]])
    product, total = (
        AttentionEstimator(Config(combination=name), None, window, None, torch.tensor([0.3])).compute_map(foreground)
        for name in ("product", "sum")
    )
    assert product.flatten().tolist() == pytest.approx([0, 0.14, 0.64])
    assert total.flatten().tolist() == pytest.approx([0.3, 0.41, 0.88])
    assert compute_blend_weight(foreground, torch.tensor([[[False, False, True]]])).item() == pytest.approx(
        math.exp(-1.2)
    )


@pytest.mark.parametrize("combination", ["product", "sum"])
def test_attention_falls_on_the_target_wherever_it_is_in_the_region(combination):
    def frame(x):
        picture = create_texture(200, 200) // 3
        picture[80:120, x : x + 40, 2] += 160
        return picture

    tracker = Tracker(Config(combination=combination, interval=1), "cpu")
    tracker.init(frame(80), (80, 80, 40, 40))
    tracker.update(frame(80))
    tracker.update(frame(100))
    attention = tracker.attention_map()
    x, _, width, _ = attention.region
    row = attention.values[16]
    pixels = x + (np.arange(32) + 0.5) * width / 32
    assert row[abs(pixels - 120) < 14].mean() > 2 * row[abs(pixels - 80) < 14].mean()


@pytest.mark.parametrize("use", ["features", "filter", "response"])
def test_each_use_of_attention_acts_alone(scene, frames, use):
    unused = {f"attention_on_{name}": 0 for name in ("features", "filter", "response")} | {"match": 0}
    plain = track_frames(Config(attention="none", match=0), frames[:12], scene.box(0))
    np.testing.assert_allclose(track_frames(Config(**unused), frames[:12], scene.box(0)), plain, atol=1e-3)
    weighted = track_frames(Config(**unused | {f"attention_on_{use}": 1}), frames[:12], scene.box(0))
    assert 0.01 < np.abs(weighted - plain).max() < 5
