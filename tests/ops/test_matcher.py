import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from tracker import Config
from tracker.core.matcher import matcher as matcher_module
from tracker.core.matcher.matcher import Matcher
from tracker.ops.state import allocate_state


def test_the_exported_network_votes_as_the_trained_module_does(backend, recipe, tmp_path, monkeypatch):
    torch.manual_seed(0)
    regions, foreground = torch.randint(256, (3, 128, 128, 3), dtype=torch.uint8), torch.rand(3, 32, 32)
    boxes = torch.tensor([[64, 64, 40, 24], [50, 75, 40, 24], [64, 64, 40, 24.0]])
    pixels = regions.view(3, 32, 4, 32, 12).transpose(2, 3).flatten(3)
    episode = {"pixels": pixels, "foreground": foreground, "boxes": boxes, "believed_boxes": boxes}
    episode = {name: values[None] for name, values in episode.items()}
    episode |= {"presence": torch.ones(1, 3), "template_rates": torch.full((1, 3), 0.4)}
    network = recipe("matcher_network").MatcherNetwork()
    with torch.no_grad():
        network.output.weight.mul_(30)
        for _ in range(20):  # Batch normalization gets statistics of its own.
            network(episode)
        expected = network.eval()(episode)[0, 1].flatten(0, 1)
    save_file(network.export_weights(torch.float32), tmp_path / "weights")
    monkeypatch.setattr(matcher_module, "WEIGHTS_PATH", tmp_path / "weights")

    matcher = allocate_state(Matcher.create(Config(), backend.ops, backend.device), 1)
    for index, box in enumerate(boxes.numpy() / 128):
        rates = {"anchor_rate": index == 0, "match_rate": 0.4}
        batch = backend.create_batch(offset=box[:2] - 0.5, template_fraction=box[2:], **rates)
        inputs = foreground[index, None], regions[index, None].permute(0, 3, 1, 2) / 255
        match = matcher.compute_votes(batch, *map(backend.create_tensor, inputs))
        matcher.update(batch, match.embeddings)
    votes, odds = match.votes[0].cpu(), expected[:, 0].exp()
    anchors = np.array([(16 * x + 2, 16 * y + 2) for y in range(8) for x in range(8)])
    np.testing.assert_allclose(votes[:, 0], odds / (1 + odds.sum()), rtol=1e-3)
    np.testing.assert_allclose(votes[:, 1:3] * 128 + 64, anchors + 16 * expected[:, 1:3].numpy(), atol=0.01)
    np.testing.assert_allclose(votes[:, 3:], expected[:, 3:6], atol=1e-3)


def test_votes_support_nearby_offsets_and_are_averaged_there(backend):
    votes = np.zeros((1, 64, 6))
    votes[0, :3] = [0.3, 0.125, 0, 0.1, 0, -1], [0.1, 0.15, 0, 0.5, 0, 1], [0.4, -0.25, 0.25, 9, 9, 9]
    batch, votes = backend.create_batch(template_fraction=0.25, offset=(0.125, 0)), backend.create_tensor(votes)
    responses = backend.create_tensor(np.ones((1, 40, 40)))
    backend.ops.add_votes(batch, responses, votes, backend.create_tensor([[0, 0, 2, 0]]), 0.5)
    assert [responses[0, y, x].item() for x, y in ((25, 20), (10, 30), (10, 33), (10, 10))] == pytest.approx(
        [1.4, 1.4, 1 + 0.4 * 0.2 / 0.35, 1]
    )
    backend.ops.record_votes(batch, votes)
    fields = ("delta", "log_error", "mass", "absence")
    recorded = np.hstack([batch.rows[f"match_{name}"][0].cpu() for name in fields])
    np.testing.assert_allclose(recorded, [0.025, 0, 0.2, 0, -0.5, 0.4, 0.2], atol=3e-4)
