import cv2
import numpy as np
import pytest
import torch

from tests.helpers import create_texture, track_frames
from tracker import Config
from tracker.core.refiner.refiner import load_layers
from tracker.ops.constants import MAP_COUNT
from tracker.ops.reference.network import run_network


def test_the_recipe_trains_a_network_that_the_package_runs_alike(recipe, tmp_path):
    refiner = recipe("refiner")
    model, maps = refiner.build_network(), torch.randn(8, MAP_COUNT, 32, 32, generator=torch.Generator().manual_seed(0))
    model(maps * 2 + 1)
    refiner.save_file(refiner.export_weights(model), tmp_path / "weights")
    ours = run_network(maps.flatten(2), load_layers(torch.device("cpu"), tmp_path / "weights"))
    torch.testing.assert_close(ours, model.eval()(maps), atol=2e-3, rtol=0)


def test_the_recipe_tracks_its_scenes(recipe, monkeypatch):
    refiner, random = recipe("refiner"), np.random.default_rng(0)
    monkeypatch.setattr(refiner, "_SCENES", 8)
    steps = refiner.track_scenes(refiner.build_network().eval(), refiner.TextureLibrary(random), random)
    maps = torch.cat([maps for maps, _, _ in steps]).float()
    assert maps.shape == (8 * refiner._FRAMES, MAP_COUNT, 32, 32)
    assert (maps.std((0, 2, 3)) > 0.01).all()


def test_the_box_follows_a_change_of_shape():
    ground, axes = create_texture(200, 240) // 3 + 40, np.linspace((20, 36), (38, 19), 70).round().astype(int).tolist()
    clip = [cv2.ellipse(ground.copy(), (120, 100), pair, 0, 0, 360, (40, 90, 230), cv2.FILLED) for pair in axes]
    assert track_frames("default", clip, (100, 64, 41, 73))[-1, 2:] == pytest.approx((77, 39), rel=0.15)
    _, _, w, h = track_frames(Config(refine=0), clip, (100, 64, 41, 73))[-1]
    assert w / h == pytest.approx(41 / 73, rel=1e-3)
