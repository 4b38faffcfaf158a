"""The interface of a localizer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from tracker.config import Config
from tracker.core.attention.estimator import AttentionOutput
from tracker.core.matcher.matcher import Match, Matcher
from tracker.ops.backend import Backend
from tracker.ops.state import State
from tracker.ops.tables import LOCATE, Batch

# The sidelobe begins this many label widths from the peak: the MOSSE paper's 11x11 at a sigma of 2.
_MAIN_LOBE_SIGMAS = 2.5
# A smaller offset, in cells, is noise. Real ones accumulate until they exceed it.
_DEAD_ZONE_CELLS = 0.03


@dataclass(slots=True)
class ModuleSelection:
    """ACFN's best module's `copy` and `score` (B,), all normalized `scores`, and the `search_box` (B, 4)."""

    copy: Tensor
    score: Tensor
    scores: Tensor
    search_box: Tensor


@dataclass(slots=True)
class Localization:
    """What `update_filters` needs of `locate_targets`. Each localizer sets the parts that it uses."""

    spectra: Tensor | None = None
    deep_spectra: Tensor | None = None
    attention: AttentionOutput | None = None
    selection: ModuleSelection | None = None
    match: Match | None = None


@dataclass(slots=True)
class Localizer(State, ABC):
    config: Config
    backend: Backend

    @staticmethod
    @abstractmethod
    def create(config: Config, backend: Backend, device: torch.device) -> "Localizer":
        """A localizer without rows."""

    @abstractmethod
    def initialize(self, batch: Batch) -> None:
        """Learn the target in the middle of each `search_box`, into zeroed state. Write any `template_peak`."""

    @abstractmethod
    def locate_targets(self, batch: Batch, saved_responses: Tensor, matcher: Matcher | None) -> Localization:
        """Search each `search_box`, and write the row's fields as `Backend.record_peaks` does. It may use `matcher`."""

    @abstractmethod
    def update_filters(self, batch: Batch, tasks: int, localization: Localization) -> None:
        """Learn each target at its row's `offset` in its `search_box`. `tasks` includes those of every row."""

    @abstractmethod
    def get_attention_maps(self) -> Tensor:
        """The weight (B, N, N) of each cell of the region last searched."""

    def get_foreground(self) -> Tensor | None:
        """The foreground probability (B, N, N) of the region last searched, if the matcher is to use it."""
        return None

    def find_peaks(self, batch: Batch, responses: Tensor) -> Tensor:
        peaks = responses.new_empty(responses.shape[0], 4)
        self.backend.find_peaks(batch, LOCATE, responses, self.get_main_lobe_radius(), peaks)
        return peaks

    def get_main_lobe_radius(self) -> int:
        """In points of the response."""
        return min(round(_MAIN_LOBE_SIGMAS * self.config.sigma_cells * self.config.upsample), self.config.grid // 4)

    def get_dead_zone(self) -> float:
        """As a fraction of the search region."""
        return _DEAD_ZONE_CELLS / self.config.grid
