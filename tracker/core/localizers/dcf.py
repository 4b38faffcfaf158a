"""Locating a target with one discriminative correlation filter (DCF), MOSSE or BACF, weighted by attention."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tracker.config import Config
from tracker.core.attention.estimator import AttentionEstimator, AttentionOutput
from tracker.core.features.extractor import FeatureExtractor
from tracker.core.filters.bacf import Bacf
from tracker.core.filters.deep import DeepFilter
from tracker.core.filters.mosse import Mosse
from tracker.core.filters.scale import estimate_growth, get_pyramid_factors
from tracker.core.localizers.base import Localization, Localizer
from tracker.core.matcher.matcher import Matcher
from tracker.ops.backend import Backend, split_peaks
from tracker.ops.signals import compute_coverage, create_offsets, create_positions, get_constant
from tracker.ops.state import State, create_rows
from tracker.ops.tables import LEARN, LOCATE, SOLVE, TREE, Batch

# A second peak counts as another object from this many box sizes away.
_DISTRACTOR_SEPARATION = 0.75


@dataclass(slots=True)
class DcfAttention(State):
    """`foreground` (B, N, N) is that of the region last searched. `box_filters` are for `Backend.weight_responses`."""

    estimator: AttentionEstimator
    foreground: Tensor
    box_filters: Tensor


@dataclass(slots=True)
class DcfLocalizer(Localizer):
    """`template_peaks` (B, 4) are BACF's peaks on its own templates.

    A masked filter peaks slightly off center there. Unless that offset is subtracted, a static box drifts.
    """

    extractor: FeatureExtractor
    filter: Mosse | Bacf
    template_peaks: Tensor | None
    attention: DcfAttention | None
    deep: DeepFilter | None

    @staticmethod
    def create(config: Config, backend: Backend, device: torch.device) -> "DcfLocalizer":
        extractor, size, rate = FeatureExtractor.create(config, backend, device), config.grid, config.learning_rate
        if config.filter == "mosse":
            mosse = Mosse.create(backend, device, size, config.sigma_cells, rate)
            return DcfLocalizer(config, backend, extractor, mosse, None, None, None)
        shape, attention = (config.channels + 3 * (config.features == "hog+colour"), size), None
        if config.attention != "none":
            maps = create_rows(device, size, size), create_rows(device, 2, size * config.upsample, size)
            attention = DcfAttention(AttentionEstimator.create(config, backend, device), *maps)
        bacf = Bacf.create(backend, device, shape, config.sigma_cells, rate, config.iterations)
        deep = DeepFilter.create(config, backend, device) if config.deep else None
        return DcfLocalizer(config, backend, extractor, bacf, create_rows(device, 4), attention, deep)

    def initialize(self, batch: Batch) -> None:
        features, samples = self.extractor.initialize(batch)
        if isinstance(self.filter, Mosse):
            self.filter.initialize(batch, features, self.extractor.window)
            batch.rows["template_peak"].fill_(1)
            return
        foreground = None
        if self.attention:
            foreground = self.attention.foreground.copy_(self.attention.estimator.initialize(batch, samples))
            self.attention.box_filters.copy_(self._create_box_filters(batch.rows["template_fraction"]))
        self.filter.initialize(batch, self._compute_spectra(batch, LOCATE, features, foreground))
        if self.deep:
            self.deep.filter.initialize(batch, self.deep.compute_spectra(batch))
        batch.rows["template_peak"].copy_(split_peaks(self._solve_filters(batch, self.filter))[1])

    def locate_targets(self, batch: Batch, saved_responses: Tensor, matcher: Matcher | None) -> Localization:
        if isinstance(self.filter, Mosse):
            filters, radius = self.filter.state.filter, self.get_main_lobe_radius()
            arguments = filters, self.extractor.window, radius, saved_responses, self._get_separation()
            return Localization(self.backend.locate_mosse(batch, *arguments))
        if self.config.scale == "search":
            return self._search_scales(batch, saved_responses)
        patches, foreground, match = self.extractor.sample_patches(batch, LOCATE), self.get_foreground(), None
        spectra, attention = self._observe(batch, LOCATE, patches, foreground)
        deep_spectra = self.deep.compute_spectra(batch) if self.deep else None
        responses = self._correlate(batch, LOCATE, spectra, deep_spectra, foreground)
        if matcher and self.template_peaks is not None:
            match = matcher.compute_votes(batch, foreground, patches)
            if self.config.uses_votes:
                self.backend.add_votes(batch, responses, match.votes, self.template_peaks, self.config.match)
        self._record_peaks(batch, self.find_peaks(batch, responses), responses, saved_responses)
        return Localization(spectra, deep_spectra, attention, match=match)

    def update_filters(self, batch: Batch, tasks: int, localization: Localization) -> None:
        spectra, attention = localization.spectra, localization.attention
        if self.config.recrop or spectra is None:
            spectra, attention = self._observe(batch, LEARN, self.extractor.sample_patches(batch, LEARN))
        self.filter.update(batch, spectra)
        if self.deep and localization.deep_spectra is not None:
            self.deep.filter.update(batch, localization.deep_spectra)
        if tasks & TREE and self.attention and attention:
            self.attention.estimator.update(batch, attention)
        if tasks & SOLVE and isinstance(self.filter, Bacf):
            self._solve_filters(batch, self.filter)

    def learn_mask(self, batch: Batch, is_foreground: Tensor, is_background: Tensor) -> None:
        """Teach the tree which cells (B, P) of each row's `search_box` are on the target, and which are not."""
        assert self.attention is not None
        _, samples = self.extractor.extract(batch, LOCATE)
        estimator = self.attention.estimator
        estimator.learn_labels(batch, estimator.evaluate(batch, LOCATE, samples), is_foreground, is_background)

    def get_attention_maps(self) -> Tensor:
        if self.attention:
            return self.attention.estimator.compute_map(self.attention.foreground)
        return self.extractor.window.expand(len(self.filter.state.filter), -1, -1)

    def get_foreground(self) -> Tensor | None:
        return self.attention.foreground if self.attention else None

    def _observe(
        self, batch: Batch, task: int, patches: Tensor, foreground: Tensor | None = None
    ) -> tuple[Tensor, AttentionOutput | None]:
        """Return the spectra of `patches`, and the tree's output, which is written to `foreground` if given."""
        features, samples = self.extractor.compute_features(batch, task, patches)
        attention = self.attention.estimator.evaluate(batch, task, samples, foreground) if self.attention else None
        return self._compute_spectra(batch, task, features, attention.foreground if attention else None), attention

    def _compute_spectra(self, batch: Batch, task: int, features: Tensor, foreground: Tensor | None) -> Tensor:
        if self.config.attention_on_features and self.attention and foreground is not None:
            weights = self.attention.estimator.compute_feature_weights(foreground)
            return self.backend.compute_spectra(batch, task, features * weights, None)
        return self.backend.compute_spectra(batch, task, features, self.extractor.window)

    def _correlate(
        self, batch: Batch, task: int, spectra: Tensor, deep_spectra: Tensor | None, foreground: Tensor | None
    ) -> Tensor:
        config, backend = self.config, self.backend
        responses = backend.compute_responses(
            batch, task, spectra, self.filter.state.filter, config.grid * config.upsample
        )
        if self.deep and deep_spectra is not None:
            responses.lerp_(self.deep.compute_responses(batch, task, deep_spectra), config.deep)
        if self.attention and foreground is not None:
            backend.weight_responses(
                batch, task, responses, foreground, self.attention.box_filters, config.attention_on_response
            )
        return responses

    def _record_peaks(self, batch: Batch, peaks: Tensor, responses: Tensor, saved_responses: Tensor) -> None:
        limits = self.get_dead_zone(), self._get_separation()
        self.backend.record_peaks(batch, peaks, self.template_peaks, responses, saved_responses, *limits)

    def _get_separation(self) -> float:
        """Only the confidence model uses the secondary peak."""
        return _DISTRACTOR_SEPARATION if self.config.has_refiner else 0.0

    def _search_scales(self, batch: Batch, saved_responses: Tensor) -> Localization:
        """Correlate regions of several sizes, and record the one with the highest peak."""
        assert self.template_peaks is not None
        rows, count, step = batch.rows, self.config.scale_count, self.config.scale_step
        factors = get_pyramid_factors(count, step)
        patches = self.extractor.sample_patches(batch, LOCATE, factors=factors)
        responses = self._correlate(batch, LOCATE, self._observe(batch, LOCATE, patches)[0], None, None)
        peaks = self.find_peaks(batch, responses)
        levels, log_growth = estimate_growth(
            split_peaks(peaks)[1].view(-1, count), split_peaks(self.template_peaks)[1], step
        )
        best, search_size = levels + torch.arange(0, len(peaks), count, device=peaks.device), rows["search_box"][:, 2:]
        previous_size = search_size.clone()
        search_size.mul_(get_constant(peaks.device, np.array, factors)[levels])
        self._record_peaks(batch, peaks[best], responses[best], saved_responses)
        search_size.copy_(previous_size)
        rows["growth"].copy_((log_growth * rows["scale_gain"]).exp()[:, None])
        rows["target_box"][:, 2:] = previous_size * rows["growth"] * rows["template_fraction"]
        return Localization()

    def _solve_filters(self, batch: Batch, bacf: Bacf) -> Tensor:
        """Solve the rows with the SOLVE task. Return the updated `template_peaks`."""
        assert self.template_peaks is not None
        foreground = self.attention.estimator.trees.mean_foreground if self.attention else None
        bacf.solve(batch, foreground, self.config.attention_on_filter)
        if self.deep:
            self.deep.solve(batch, foreground, self.config.attention_on_filter, bacf.state)
        deep_template = self.deep.filter.state.template if self.deep else None
        responses = self._correlate(batch, SOLVE, bacf.state.template, deep_template, foreground)
        self.backend.find_peaks(batch, SOLVE, responses, 0, self.template_peaks)
        return self.template_peaks

    def _create_box_filters(self, template_fractions: Tensor) -> Tensor:
        size, device = self.config.grid, template_fractions.device
        offsets = get_constant(device, create_offsets, size * self.config.upsample)
        positions = get_constant(device, create_positions, size) - offsets[:, None]
        weights = compute_coverage(positions * size, template_fractions[..., None, None] * size)
        return weights / weights.sum(3, keepdim=True)
