"""ACFN's attention network, which predicts each module's score and selects those to run. `models/acfn.py` trains it."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

WEIGHTS_PATH = Path(__file__).with_name("acfn.safetensors")
MODULE_COUNT, SIZE_COUNT, HISTORY_LENGTH = 260, 13, 10
# How many modules run, and how many get the highest priority simply for having the best predicted scores.
ACTIVE_COUNT, TOP_COUNT = 52, 13
_MEMORY_SIZE, _HIDDEN_SIZE = 24, 48


class AttentionNetwork(nn.Module):
    def __init__(self, device: str | torch.device = "cpu") -> None:
        super().__init__()
        self.memory = nn.LSTM(MODULE_COUNT, _MEMORY_SIZE, batch_first=True, device=device)
        self.predictor, self.selector = (
            nn.Sequential(
                nn.Linear(size, _HIDDEN_SIZE, device=device),
                nn.ReLU(),
                nn.Linear(_HIDDEN_SIZE, MODULE_COUNT, device=device),
            )
            for size in (_MEMORY_SIZE, MODULE_COUNT)
        )

    @staticmethod
    def load(device: torch.device, path: Path = WEIGHTS_PATH) -> "AttentionNetwork":
        """Load in float64, which the caller's TF32 settings do not affect."""
        # Built without values, which would be drawn from the caller's random generator.
        network = AttentionNetwork("meta")
        network.load_state_dict({name: value.double() for name, value in load_file(path).items()}, assign=True)
        return network.to(device).requires_grad_(False).eval()

    def predict_scores(self, history: Tensor) -> Tensor:
        """The next normalized scores (B, MODULE_COUNT), from the last ones (B, HISTORY_LENGTH, MODULE_COUNT)."""
        return self.predictor(self.memory(history)[0][:, -1])

    def compute_priorities(self, predicted: Tensor, top_count: int = TOP_COUNT) -> tuple[Tensor, Tensor]:
        """Return each module's priority (B, MODULE_COUNT), at most 1, and the selector's raw output."""
        raw = self.selector(predicted)
        return (10 * raw).tanh().scatter(1, predicted.topk(top_count).indices, 1.0), raw

    def select_modules(self, predicted: Tensor) -> Tensor:
        """The modules to run (B, ACTIVE_COUNT)."""
        # Predictions break the ties among modules of priority 1.
        return select_at_every_size(self.compute_priorities(predicted)[0].add_(predicted, alpha=1e-3))


def select_at_every_size(priorities: Tensor) -> Tensor:
    """The modules (B, ACTIVE_COUNT) of the filters and delays with the highest `priorities`, at all their sizes.

    Selected one by one, modules cover some sizes better than others, and the box drifts towards those.
    """
    kinds = priorities.unflatten(1, (SIZE_COUNT, -1)).sum(1).topk(ACTIVE_COUNT // SIZE_COUNT).indices
    size_starts = torch.arange(0, MODULE_COUNT, MODULE_COUNT // SIZE_COUNT, device=priorities.device)
    return (kinds[:, None] + size_starts[:, None]).flatten(1)


def normalize_scores(scores: Tensor) -> Tensor:
    """Stretch `scores` (..., K) to run from 0 to 1."""
    low, high = scores.aminmax(dim=-1, keepdim=True)
    return (scores - low) / (high - low + 1e-9)


def complete_scores(predicted: Tensor, selected: Tensor, scores: Tensor) -> Tensor:
    """All normalized scores (B, MODULE_COUNT): the `selected` modules' as measured, and the others' as predicted."""
    # The prediction is mapped to the measured scale by its own values at the same modules.
    low, high = scores.aminmax(dim=1, keepdim=True)
    predicted_low, predicted_high = predicted.gather(1, selected).aminmax(dim=1, keepdim=True)
    rescaled = (predicted - predicted_low) / (predicted_high - predicted_low + 1e-9) * (high - low) + low
    return normalize_scores(rescaled.scatter_(1, selected, scores))
