import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tests.helpers import create_texture
from tracker.evaluation.datasets.discovery import open_benchmark


@pytest.fixture
def footage(recipe, clip, tmp_path):
    (stills := tmp_path / "stills").mkdir()
    for seed in range(3):
        cv2.imwrite(str(stills / f"{seed}.jpg"), create_texture(120, 160, seed))
        cv2.imwrite(
            str(stills / f"{seed}.png"), cv2.ellipse(np.zeros((120, 160), np.uint8), ((80, 60), (60, 36), 0), 1, -1)
        )
    (sequence,) = open_benchmark(tmp_path / "set").sequences
    return *recipe("footage").load_stills(stills), [recipe("footage").load_windows(sequence)]


def test_an_episodes_boxes_enclose_its_masks(recipe, footage):
    generator, errors = recipe("episodes").EpisodeGenerator(*footage, np.random.default_rng(0)), []
    for episode in (generator.create_episode(clip_probability=0) for _ in range(20)):
        for mask, box in zip(episode.masks[episode.presence == 1], episode.boxes[episode.presence == 1], strict=True):
            x, y, width, height = 4 * np.array(cv2.boundingRect(np.uint8(mask > 0.3)))
            errors.append(np.subtract([x + width / 2, y + height / 2, width, height], box))
    assert np.median(np.abs(errors), 0).max() < 3


def test_a_resumed_run_equals_an_uninterrupted_one(recipe, footage, tmp_path, monkeypatch):
    matcher = recipe("matcher")
    monkeypatch.setattr(matcher, "_CHECKPOINT_STEPS", 2)

    class Interrupted(matcher.EpisodeBatches):
        def __getitem__(self, index):
            if index == 1:
                raise KeyboardInterrupt
            return super().__getitem__(index)

    def train(kind, name):
        torch.manual_seed(0)
        matcher.train_network(kind(*footage, 2, 0), tmp_path / name, tmp_path / f"{name}.checkpoint", 4, 0)
        return load_file(tmp_path / name)

    with pytest.raises(KeyboardInterrupt):
        train(Interrupted, "resumed")
    halfway = {name: values.clone() for name, values in load_file(tmp_path / "resumed").items()}
    resumed, whole = train(matcher.EpisodeBatches, "resumed"), train(matcher.EpisodeBatches, "whole")
    torch.testing.assert_close(resumed, whole, rtol=0, atol=1e-3 * torch.cuda.is_available())
    assert not torch.equal(halfway["weight2"], whole["weight2"])
