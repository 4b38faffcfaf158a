import numpy as np
import pytest
import torch

from tests.helpers import track_frames
from tracker import Config
from tracker.boxes import compute_iou
from tracker.core.attention.selection import (
    ACTIVE_COUNT,
    HISTORY_LENGTH,
    MODULE_COUNT,
    WEIGHTS_PATH,
    AttentionNetwork,
    complete_scores,
)


def test_predictions_are_put_on_the_measured_scale():
    predicted, selected = torch.tensor([[0.0, 0.25, 0.5, 1.0]]), torch.tensor([[1, 2]])
    assert complete_scores(predicted, selected, torch.tensor([[0.4, 0.3]]))[0].tolist() == pytest.approx(
        [0, 0.5, 0.25, 1]
    )


def test_the_shipped_network_keeps_more_of_the_best_modules_than_chance(recipe, scene, frames):
    scores, network = recipe("acfn").log_scores(frames, scene.box(0)), AttentionNetwork.load(torch.device("cpu"))
    windows = scores[HISTORY_LENGTH:].unfold(0, HISTORY_LENGTH + 1, 1).mT
    selected = network.select_modules(network.predict_scores(windows[:, :-1].double()))
    kept = (selected == windows[:, -1].argmax(1, keepdim=True)).any(1).float().mean()
    assert kept > 2 * ACTIVE_COUNT / MODULE_COUNT
    assert WEIGHTS_PATH.stat().st_size < 1_000_000


@pytest.mark.parametrize("selection", ["network", "all", "random"])
def test_every_selection_follows_the_scene(selection, scene, frames):
    boxes = track_frames(Config.preset("acfn", selection=selection), frames[:20], scene.box(0))
    assert compute_iou(boxes, np.array([scene.box(index) for index in range(1, 20)])).mean() > 0.7


def test_the_recipe_repeats_from_its_seed(recipe, tmp_path, clip):
    for name in "ab":
        recipe("acfn").main([tmp_path / "set"], tmp_path / name, steps=4)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    network = AttentionNetwork.load(torch.device("cpu"), tmp_path / "a")
    assert network.predict_scores(torch.zeros(1, HISTORY_LENGTH, MODULE_COUNT).double()).isfinite().all()
