"""Measure and Learn: all that runs on the device, and the state that it owns."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tracker.config import Config
from tracker.core.filters.scale import ScaleFilter
from tracker.core.localizers.acfn import AcfnLocalizer
from tracker.core.localizers.base import Localization, Localizer
from tracker.core.localizers.dcf import DcfLocalizer
from tracker.core.localizers.sct import SctLocalizer
from tracker.core.matcher.matcher import Matcher
from tracker.core.recovery.appearance import AppearanceBuffer, AppearanceSample
from tracker.core.refiner.refiner import Refiner, RefinerInputs
from tracker.ops.backend import Backend
from tracker.ops.state import State, create_rows
from tracker.ops.tables import COLORS, LOCATE, MATCH, REFINE, SCALE, STORE, Batch


@dataclass(slots=True)
class Observation:
    """What Learn needs of Measure. A part is None if no row had its task."""

    localization: Localization | None = None
    scale_spectra: Tensor | None = None
    refiner_inputs: RefinerInputs | None = None
    appearance: AppearanceSample | None = None


@dataclass(slots=True)
class Model(State):
    """The parts that a `Config` selects. `response` (B, U, U) is the latest one, for drawing.

    `measure` and `learn` read no value on the host, so they can be captured in a CUDA graph. Their `tasks` must include
    those of every row.
    """

    localizer: Localizer
    matcher: Matcher | None
    scale: ScaleFilter | None
    refiner: Refiner | None
    appearance: AppearanceBuffer | None
    response: Tensor

    @staticmethod
    def create(config: Config, backend: Backend, device: torch.device) -> "Model":
        """A model without rows."""
        localizers: dict[str, type[Localizer]] = {"sct": SctLocalizer, "acfn": AcfnLocalizer}
        size = config.grid * config.upsample
        return Model(
            localizers.get(config.filter, DcfLocalizer).create(config, backend, device),
            Matcher.create(config, backend, device) if config.has_matcher else None,
            ScaleFilter.create(config, backend, device) if config.scale == "filter" else None,
            Refiner.create(backend, device) if config.has_refiner else None,
            AppearanceBuffer.create(backend, device) if config.recover else None,
            create_rows(device, size, size),
        )

    def initialize(self, batch: Batch) -> None:
        """Learn the first frame, into zeroed state. This reads from the device."""
        self.localizer.initialize(batch)
        if self.matcher:
            self.matcher.initialize(batch, self.localizer.get_foreground())
        if self.scale:
            self.scale.update(batch, self.scale.measure(batch))
        if self.refiner:
            inputs = self.refiner.initialize(batch)
            if self.appearance:
                self.appearance.initialize(batch, inputs.crops)

    def measure(self, batch: Batch, tasks: int) -> Observation:
        observation = Observation()
        if tasks & LOCATE:
            matcher = self.matcher if tasks & MATCH else None
            observation.localization = localization = self.localizer.locate_targets(batch, self.response, matcher)
            if matcher:
                localization.match = localization.match or matcher.compute_votes(batch)
                matcher.backend.record_votes(batch, localization.match.votes)
        if tasks & SCALE and self.scale:
            observation.scale_spectra = self.scale.measure(batch)
        if tasks & REFINE and self.refiner:
            observation.refiner_inputs = inputs = self.refiner.refine_boxes(batch)
            if tasks & STORE and self.appearance:
                observation.appearance = self.appearance.sample(batch, inputs.crops)
        return observation

    def learn(self, batch: Batch, tasks: int, observation: Observation) -> None:
        if observation.localization:
            self.localizer.update_filters(batch, tasks, observation.localization)
            if observation.localization.match and self.matcher:
                self.matcher.update(batch, observation.localization.match.embeddings)
        if observation.scale_spectra is not None and self.scale:
            self.scale.update(batch, observation.scale_spectra)
        if observation.refiner_inputs and self.refiner:
            self.refiner.update(batch, observation.refiner_inputs, colors=bool(tasks & COLORS))
        if observation.appearance and self.appearance:
            self.appearance.store(batch, observation.appearance)
