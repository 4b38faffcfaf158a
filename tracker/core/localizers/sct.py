"""The structuralist cognitive tracker (SCT) of Choi and others (2016): four kernel filters, weighted by two trees."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tracker.config import Config
from tracker.core.attention.estimator import AttentionEstimator, AttentionOutput
from tracker.core.attention.integration import AttentionFallback, compute_filter_weights, hold_blend_weights
from tracker.core.features.extractor import FeatureExtractor
from tracker.core.filters.kcf import FILTER_COUNT, KcfBank, KcfState, has_texture
from tracker.core.localizers.base import Localization, Localizer
from tracker.core.matcher.matcher import Matcher
from tracker.ops.backend import Backend, split_peaks
from tracker.ops.signals import create_label, get_constant
from tracker.ops.state import copy_state_, copy_where_, create_rows
from tracker.ops.tables import LEARN, LOCATE, Batch
from tracker.result import Array

# The tree features of the gradient estimator and of the color estimator.
_ESTIMATOR_FEATURES = (3, 4, 5, 6), (0, 1, 2, 2)


def _create_spatial_label(size: int, sigma: float) -> Array:
    return np.fft.irfft2(create_label(size, sigma))


@dataclass(slots=True)
class SctLocalizer(Localizer):
    """`filter_weights` are (B, 4), `age` (B,) counts the learned frames, and `attention_map` is (B, N, N)."""

    bank: KcfBank
    extractor: FeatureExtractor
    filters: KcfState
    gradient_attention: AttentionEstimator
    color_attention: AttentionEstimator
    fallback: AttentionFallback
    filter_weights: Tensor
    age: Tensor
    attention_map: Tensor

    @staticmethod
    def create(config: Config, backend: Backend, device: torch.device) -> "SctLocalizer":
        bank, size = KcfBank(config, backend, device), config.grid
        return SctLocalizer(
            config,
            backend,
            bank,
            FeatureExtractor.create(config, backend, device),
            bank.create_state(1),
            AttentionEstimator.create(config, backend, device),
            AttentionEstimator.create(config, backend, device),
            AttentionFallback(create_rows(device, 2, size, size), create_rows(device, 2)),
            create_rows(device, FILTER_COUNT),
            create_rows(device),
            create_rows(device, size, size),
        )

    def initialize(self, batch: Batch) -> None:
        (features, samples), window = self.extractor.initialize(batch), self.extractor.window
        for estimator, own_samples in self._pair_samples(samples):
            estimator.initialize(batch, own_samples)
        filters, kernels = self.bank.train(batch, self.bank.split_features(features) * window)
        copy_state_(self.filters, filters)
        self.filter_weights.copy_(self._compute_filter_weights(batch, kernels))
        self.fallback.training_maps.copy_(window)
        self.attention_map.copy_(window)
        self.age.fill_(1)

    def locate_targets(self, batch: Batch, saved_responses: Tensor, matcher: Matcher | None) -> Localization:
        features, maps, _ = self._observe(batch)
        maps, bank = self.fallback.select_maps(maps, self.extractor.window), self.bank
        features *= maps[:, :, None]
        kernels = bank.compute_kernels(batch, bank.compute_spectra(batch, features), self.filters.templates)
        responses = bank.compute_responses(batch, kernels, self.filters.inverses[:, 0])
        responses = responses.mul_(self.filter_weights[..., None, None]).sum(1)
        peaks = self.find_peaks(batch, responses)
        split_peaks(peaks)[2].mul_(has_texture(features))
        self.backend.record_peaks(batch, peaks, None, responses, saved_responses, self.get_dead_zone(), 0.0)
        copy_where_(self.attention_map, maps.mean(1), batch.get_mask(LOCATE))
        return Localization()

    def update_filters(self, batch: Batch, tasks: int, localization: Localization) -> None:
        (features, maps, outputs), mask = self._observe(batch), batch.get_mask(LEARN)
        self.age.add_(mask)
        self.fallback.update(maps, self.color_attention.compute_box_mask(batch), self.age, mask)
        for (estimator, output), disabled_frames in zip(outputs, self.fallback.disabled_frames.T, strict=True):
            estimator.update(batch.restrict(disabled_frames == 0), output)
            hold_blend_weights(estimator.blend_weight, self.age.masked_fill(~batch.get_mask(LOCATE), torch.inf))
        weights = self.fallback.select_maps(self.fallback.training_maps, self.extractor.window)
        filters, kernels = self.bank.train(batch, features.mul_(weights[:, :, None]))
        copy_state_(
            self.filters, self.filters.blend(filters, batch.rows["update_weight"] * self.config.learning_rate), mask
        )
        copy_where_(self.filter_weights, self._compute_filter_weights(batch, kernels), mask)

    def get_attention_maps(self) -> Tensor:
        return self.attention_map

    def _pair_samples(self, samples: Tensor) -> list[tuple[AttentionEstimator, Tensor]]:
        indices = get_constant(samples.device, np.array, _ESTIMATOR_FEATURES)
        estimators = self.gradient_attention, self.color_attention
        return [(estimator, samples.index_select(1, own)) for estimator, own in zip(estimators, indices, strict=True)]

    def _observe(self, batch: Batch) -> tuple[Tensor, Tensor, list[tuple[AttentionEstimator, AttentionOutput]]]:
        """Return the features (B, 2, C, N, N), the attention maps (B, 2, N, N), and each estimator with its output."""
        features, samples = self.extractor.extract(batch, LOCATE)
        outputs = [
            (estimator, estimator.evaluate(batch, LOCATE, own)) for estimator, own in self._pair_samples(samples)
        ]
        maps = torch.stack([estimator.compute_map(output.foreground) for estimator, output in outputs], 1)
        return self.bank.split_features(features), maps, outputs

    def _compute_filter_weights(self, batch: Batch, kernels: Tensor) -> Tensor:
        label = get_constant(kernels.device, _create_spatial_label, self.config.grid, self.config.sigma_cells)
        responses = self.bank.compute_responses(batch, kernels, self.filters.inverses[:, 0])
        return compute_filter_weights(responses.sub_(label).square_().flatten(2))
