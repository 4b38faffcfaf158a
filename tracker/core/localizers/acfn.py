"""The attentional correlation filter network (ACFN) of Choi and others (2017): the best of 260 modules."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tracker.config import Config
from tracker.core.attention.estimator import AttentionEstimator
from tracker.core.attention.selection import (
    HISTORY_LENGTH,
    MODULE_COUNT,
    AttentionNetwork,
    complete_scores,
    normalize_scores,
    select_at_every_size,
)
from tracker.core.features.extractor import FeatureExtractor
from tracker.core.filters.kcf import FILTER_COUNT, KcfBank, KcfState, has_texture
from tracker.core.localizers.base import Localization, Localizer, ModuleSelection
from tracker.core.matcher.matcher import Matcher
from tracker.ops.backend import Backend, Factors, split_peaks
from tracker.ops.signals import get_constant
from tracker.ops.state import copy_state_, copy_where_, create_rows, list_tensors, map_tensors
from tracker.ops.tables import LEARN, LOCATE, Batch
from tracker.result import Array

# Steps in width and height. Module m has size m // 20, delay m // 4 % 5 and filter m % 4.
_SIZE_STEPS = [(0, 0)] + [(step * x, step * y) for x, y in ((1, 0), (0, 1), (1, 1)) for step in (-2, -1, 1, 2)]
_DELAY_COUNT = 5
# After `_MIN_AGE` frames, a score under `_DROP_RATIO` of its mean freezes a copy, which is tried for `_FROZEN_FRAMES`.
_MIN_AGE, _DROP_RATIO, _FROZEN_FRAMES = 30, 0.7, 30
_MEAN_SCORE_RATE = 0.02
_RANDOM_SELECTION_COUNT = 64
# Another size must score this fraction better, or a static bare outline would grow.
_RESIZE_PENALTY = 0.01


def _create_module_table() -> Array:
    """The patch, copy and filter number (3, MODULE_COUNT + 4) of each module, and then of the frozen copy's four."""
    modules = np.arange(MODULE_COUNT + FILTER_COUNT)
    copies = np.where(modules < MODULE_COUNT, modules // FILTER_COUNT % _DELAY_COUNT, _DELAY_COUNT)
    return np.stack([modules // (FILTER_COUNT * _DELAY_COUNT), copies, modules % FILTER_COUNT])


def _create_random_selections() -> Array:
    generator = torch.Generator().manual_seed(0)
    return select_at_every_size(
        torch.rand(_RANDOM_SELECTION_COUNT, MODULE_COUNT, generator=generator, device="cpu")
    ).numpy()


def _create_label_profiles(size: int, sigma: float) -> Array:
    """The periodic Gaussian (N, N) that peaks at each cell."""
    distances = (np.arange(size)[:, None] - np.arange(size) + size // 2) % size - size // 2
    return np.exp(-(distances**2) / (2 * sigma**2))


@dataclass(slots=True)
class AcfnLocalizer(Localizer):
    """A network selects which modules run.

    Attributes:
        filters: The five latest copies of the bank, newest first, and then the frozen one.
        frozen_attention, frozen_box: The tree and the search box (B, 4) from before a sudden drop in score.
        frozen_frames: (B,) the number of frames for which they are still tried.
        score_history: (B, HISTORY_LENGTH, MODULE_COUNT) normalized scores.
        mean_score, age: (B,) the best module's mean score, and the number of learned frames.
    """

    bank: KcfBank
    network: AttentionNetwork | None
    factors: Factors
    extractor: FeatureExtractor
    filters: KcfState
    attention: AttentionEstimator
    frozen_attention: AttentionEstimator
    frozen_box: Tensor
    frozen_frames: Tensor
    score_history: Tensor
    mean_score: Tensor
    age: Tensor
    attention_map: Tensor

    @staticmethod
    def create(config: Config, backend: Backend, device: torch.device) -> "AcfnLocalizer":
        bank = KcfBank(config, backend, device)
        return AcfnLocalizer(
            config,
            backend,
            bank,
            network=AttentionNetwork.load(device) if config.selection == "network" else None,
            factors=tuple((config.scale_step**x, config.scale_step**y) for x, y in _SIZE_STEPS),
            extractor=FeatureExtractor.create(config, backend, device),
            filters=bank.create_state(_DELAY_COUNT + 1),
            attention=AttentionEstimator.create(config, backend, device),
            frozen_attention=AttentionEstimator.create(config, backend, device),
            frozen_box=create_rows(device, 4),
            frozen_frames=create_rows(device),
            score_history=create_rows(device, HISTORY_LENGTH, MODULE_COUNT),
            mean_score=create_rows(device),
            age=create_rows(device, dtype=torch.int64),
            attention_map=create_rows(device, config.grid, config.grid),
        )

    def initialize(self, batch: Batch) -> None:
        features, samples = self.extractor.initialize(batch)
        foreground = self.attention.initialize(batch, samples[:, :3].contiguous())
        copy_state_(self.filters, self.bank.train(batch, self._weight_features(features, foreground))[0])
        copy_state_(self.frozen_attention, self.attention)
        self.frozen_box.copy_(batch.rows["search_box"])
        self.attention_map.copy_(self.attention.compute_map(foreground))

    def locate_targets(self, batch: Batch, saved_responses: Tensor, matcher: Matcher | None) -> Localization:
        bank, search_box, device = self.bank, batch.rows["search_box"], self.age.device
        batch.rows["auxiliary_box"].copy_(self.frozen_box)
        spectra, foreground = self._observe(batch, self.attention, "search_box", self.factors)
        spectra = torch.cat(
            [spectra, self._observe(batch, self.frozen_attention, "auxiliary_box", ((1.0, 1.0),))[0]], 1
        )
        copy_where_(
            self.attention_map, self.attention.compute_map(foreground[:: len(self.factors)]), batch.get_mask(LOCATE)
        )

        selected, predicted = self._select_modules()
        frozen_modules = torch.arange(MODULE_COUNT, MODULE_COUNT + FILTER_COUNT, device=device).expand(len(batch), -1)
        patches, copies, numbers = get_constant(device, _create_module_table)[
            :, torch.cat([selected, frozen_modules], 1)
        ]
        rows = torch.arange(len(batch), device=device)
        kernels = bank.compute_kernels(batch, spectra, self.filters.templates, (patches, copies, numbers))
        responses = bank.compute_responses(batch, kernels, self.filters.inverses[rows[:, None], copies, numbers])
        scores = self._validate_responses(responses)
        scores[:, -FILTER_COUNT:].mul_(self.frozen_frames[:, None] > 0)
        score, best = (scores * (1 - _RESIZE_PENALTY * (patches > 0))).max(1)
        measured = scores[:, :-FILTER_COUNT]
        all_scores = normalize_scores(measured) if predicted is None else complete_scores(predicted, selected, measured)
        selection = ModuleSelection(copies[rows, best], score, all_scores, search_box.clone())

        # The offset is relative to the best module's patch.
        growth = get_constant(device, np.array, (*self.factors, (1.0, 1.0)))[patches[rows, best]]
        is_frozen = selection.copy[:, None] == _DELAY_COUNT
        growth = torch.where(is_frozen, self.frozen_box[:, 2:] / search_box[:, 2:], growth)
        search_box.copy_(
            torch.cat([torch.where(is_frozen, self.frozen_box, search_box)[:, :2], search_box[:, 2:] * growth], 1)
        )
        peaks = self.find_peaks(batch, response := responses[rows, best])
        split_peaks(peaks)[2].mul_(has_texture(spectra[:, 0]))
        self.backend.record_peaks(batch, peaks, None, response, saved_responses, self.get_dead_zone(), 0.0)
        search_box.copy_(selection.search_box)
        batch.rows["growth"].copy_(growth)
        return Localization(selection=selection)

    def update_filters(self, batch: Batch, tasks: int, localization: Localization) -> None:
        selection, mask = localization.selection, batch.get_mask(LEARN)
        assert selection is not None
        is_restored = mask & (selection.copy == _DELAY_COUNT)
        copy_state_(self.attention, self.frozen_attention, is_restored)
        has_dropped = (
            mask & (self.age > _MIN_AGE) & (selection.score < _DROP_RATIO * self.mean_score) & (self.frozen_frames == 0)
        )
        remaining = (
            (self.frozen_frames - 1).relu_().masked_fill_(is_restored, 0).masked_fill_(has_dropped, _FROZEN_FRAMES)
        )
        copy_where_(self.frozen_frames, remaining, batch.get_mask(LOCATE))
        copy_state_(self.frozen_attention, self.attention, has_dropped)
        copy_where_(self.frozen_box, selection.search_box, has_dropped)
        self.age.add_(mask)
        copy_where_(
            self.mean_score, self.mean_score.lerp(selection.score, (1 / self.age).clamp(min=_MEAN_SCORE_RATE)), mask
        )
        copy_where_(self.score_history, torch.cat([self.score_history[:, 1:], selection.scores[:, None]], 1), mask)

        features, samples = self.extractor.extract(batch, LOCATE)
        output = self.attention.evaluate(batch, LOCATE, samples[:, :3].contiguous())
        self.attention.update(batch, output)
        # The new copy descends from the best module's, which discards whatever was learned since.
        rows = torch.arange(len(batch), device=mask.device)[:, None]
        newest = map_tensors(self.filters, lambda copies: copies[rows, selection.copy[:, None]]).blend(
            self.bank.train(batch, self._weight_features(features, output.foreground))[0],
            batch.rows["update_weight"] * self.config.learning_rate,
        )
        frozen_copy = torch.where(has_dropped, 0, _DELAY_COUNT)[:, None]
        for copies, new in zip(list_tensors(self.filters), list_tensors(newest), strict=True):
            copy_where_(copies, torch.cat([new, copies[:, : _DELAY_COUNT - 1], copies[rows, frozen_copy]], 1), mask)

    def get_attention_maps(self) -> Tensor:
        return self.attention_map

    def _weight_features(self, features: Tensor, foreground: Tensor) -> Tensor:
        return self.bank.split_features(features * self.attention.compute_feature_weights(foreground))

    def _observe(
        self, batch: Batch, estimator: AttentionEstimator, field: str, factors: Factors
    ) -> tuple[Tensor, Tensor]:
        """Return the spectra (B, S, 2, C, N, H) and the foreground probability (B * S, N, N) of S patches."""
        features, samples = self.extractor.extract(batch, LOCATE, field, factors)
        foreground = estimator.evaluate(batch, LOCATE, samples).foreground
        return self.bank.compute_spectra(batch, self._weight_features(features, foreground)), foreground

    def _select_modules(self) -> tuple[Tensor, Tensor | None]:
        """Return the modules to run (B, K) and, unless that is all of them, every module's predicted score."""
        if self.config.selection == "all":
            return torch.arange(MODULE_COUNT, device=self.age.device).expand(len(self.age), -1), None
        if self.network is None:
            selections = get_constant(self.age.device, _create_random_selections)
            return selections[self.age % _RANDOM_SELECTION_COUNT], self.score_history[:, -1]
        predicted = self.network.predict_scores(self.score_history.double())
        return self.network.select_modules(predicted), predicted.float()

    def _validate_responses(self, responses: Tensor) -> Tensor:
        """The similarity (B, K), from 0 to 1, of each response to the label moved to its peak."""
        size, peaks = self.config.grid, responses.flatten(2).argmax(2)
        profiles = get_constant(responses.device, _create_label_profiles, size, self.config.sigma_cells)
        labels = profiles[peaks // size][..., None] * profiles[peaks % size][..., None, :]
        return labels.sub_(responses).square_().sum((2, 3)).neg_().exp_()
