"""The tracker for the experiments of the got10k toolkit."""

from typing import Any

import got10k.trackers
import numpy as np
import torch

from tracker import Config, Tracker
from tracker.result import Array


class Got10kTracker(got10k.trackers.Tracker):  # type: ignore[misc]
    """got10k reuses any result files that it finds under `name`, so give each set of settings its own."""

    def __init__(
        self, config: str | Config = "default", device: str | torch.device = "auto", name: str | None = None
    ) -> None:
        if name is None and not isinstance(config, str):
            raise ValueError("a Config needs a name, under which got10k keeps its results")
        self._tracker = Tracker(config, device)
        super().__init__(name or f"attentional-{config}", is_deterministic=True)

    def init(self, image: Any, box: Any) -> None:
        self._tracker.init(image, box)

    def update(self, image: Any) -> Array:
        return np.array(self._tracker.update(image).box)
