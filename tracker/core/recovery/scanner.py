"""The device's part in the search for lost targets: finding the likeliest position in a tile, and measuring it."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from tracker.core.localizers.dcf import DcfLocalizer
from tracker.core.model import Model
from tracker.core.recovery.tiles import TILE_SCALE, USABLE_FRACTION
from tracker.ops.backend import split_peaks
from tracker.ops.constants import PATCH_SIZE
from tracker.ops.signals import compute_coverage, create_offsets, get_constant
from tracker.ops.state import State, allocate_state, list_tensors
from tracker.ops.tables import EXCLUSION_COUNT, LOCATE, MATCH, REFINE, Batch

# The weight of color relative to the filter, and of the colors around a box relative to those in it.
_COLOR_WEIGHT, _SURROUND_WEIGHT = 0.7, 0.7
# Far more than any score.
_EXCLUSION_PENALTY = 10
# In tracked sizes.
_EXCLUSION_RADIUS = 0.6


@dataclass(slots=True)
class TileScanner(State):
    """A copy of some lost targets' `model`, and the `filters` (B, C + 1, 2N, N + 1) that score a tile.

    The score is the filter's response relative to its typical peak, plus how well the target's colors fill a box.
    """

    model: Model
    filters: Tensor

    @staticmethod
    def allocate(model: Model, count: int) -> "TileScanner":
        assert isinstance(model.localizer, DcfLocalizer)
        filters = model.localizer.filter.state.filter
        channel_count, size = filters.shape[1] + 1, TILE_SCALE * filters.shape[2]
        return TileScanner(
            allocate_state(_strip_model(model), count), filters.new_zeros(count, channel_count, size, size // 2 + 1)
        )

    def load(self, batch: Batch, model: Model, indices: Tensor) -> None:
        """Copy the rows `indices` (B,) of `model`, and compute their filters."""
        for copy, source in zip(list_tensors(self.model), list_tensors(_strip_model(model)), strict=True):
            torch.index_select(source, 0, indices, out=copy)
        localizer, rows = self._get_localizer(), batch.rows
        backend, grid = localizer.backend, localizer.config.grid
        spectra = localizer.filter.state.filter.flatten(0, 1)[:, None]
        kernels = backend.compute_responses(batch, LOCATE, spectra, None, grid).view(len(batch), -1, grid, grid)
        # The filter wraps around the origin. Once centered, it can be padded to the tile's size.
        kernels = (
            torch.fft.fftshift(kernels, (2, 3)) * localizer.extractor.window / rows["typical_peak"][:, None, None, None]
        )

        def create_box_filter(scale: int) -> Tensor:
            lengths = rows["template_fraction"][..., None] * (grid * scale)
            positions = torch.arange(grid, device=indices.device) - (grid - 1) / 2
            along_x, along_y = (compute_coverage(positions, lengths) / lengths).unbind(1)
            return along_y[:, None, :, None] * along_x[:, None, None]

        color_kernels = (create_box_filter(1) - _SURROUND_WEIGHT * create_box_filter(2)) * _COLOR_WEIGHT
        padded = functional.pad(torch.cat([kernels, color_kernels], 1), (0, (TILE_SCALE - 1) * grid) * 2)
        self.filters.copy_(backend.compute_spectra(batch, LOCATE, padded.roll((-grid // 2, -grid // 2), (2, 3)), None))

    def scan(self, batch: Batch) -> Tensor:
        """Center each `search_box` on the best position in its `tile_box`, measure there, and write `candidate_box`.

        Returns the patches (B, 2, 3, PATCH_SIZE, PATCH_SIZE) of `auxiliary_box` and of `candidate_box`.
        """
        localizer, rows = self._get_localizer(), batch.rows
        scores = self._score_tiles(batch).sub_(self._compute_penalties(batch))
        localizer.backend.find_peaks(batch, LOCATE, scores, 0, peaks := scores.new_empty(len(batch), 4))
        center = torch.addcmul(rows["tile_box"][:, :2], split_peaks(peaks)[0], rows["tile_box"][:, 2:])
        rows["search_box"][:, :2] = center.clamp_(rows["min_center"], rows["max_center"])
        self.model.measure(batch, LOCATE | REFINE | MATCH)
        (center, size), delta = rows["target_box"].split(2, 1), rows["box_delta"] * bool(localizer.config.refine)
        rows["candidate_box"][:, :2] = torch.addcmul(center, delta[:, :2], size)
        rows["candidate_box"][:, 2:] = rows["search_box"][:, 2:] * rows["box_fraction"] * delta[:, 2:].exp()
        fields = "auxiliary_box", "candidate_box"
        return torch.stack([localizer.backend.sample_patches(batch, LOCATE, field, PATCH_SIZE) for field in fields], 1)

    def _get_localizer(self) -> DcfLocalizer:
        assert isinstance(self.model.localizer, DcfLocalizer)
        return self.model.localizer

    def _score_tiles(self, batch: Batch) -> Tensor:
        """(B, 2N, 2N)."""
        assert self.model.refiner is not None
        localizer, size = self._get_localizer(), self.filters.shape[2]
        backend, (features, _) = (
            localizer.backend,
            localizer.extractor.extract(batch, LOCATE, "tile_box", zoom=TILE_SCALE),
        )
        colors = backend.score_colors(
            batch, self.model.refiner.state, backend.sample_patches(batch, LOCATE, "tile_box", 2 * size)
        )
        spectra = backend.compute_spectra(batch, LOCATE, torch.cat([features, colors], 1), None)
        return backend.compute_responses(batch, LOCATE, spectra, self.filters, size)

    def _compute_penalties(self, batch: Batch) -> Tensor:
        """(B, 2N, 2N): for distance from the center, the tile's margins, the frame's outside and exclusions."""
        rows, offsets = batch.rows, get_constant(self.filters.device, create_offsets, self.filters.shape[2])
        points, distances = (
            torch.addcmul(rows["tile_box"][:, :2, None], offsets, rows["tile_box"][:, 2:, None]),
            offsets.abs(),
        )
        is_outside = (points < 0) | (points > rows["frame_size"][..., None]) | (distances > USABLE_FRACTION / 2)
        along_x, along_y = (rows["distance_cost"][:, None, None] * distances + is_outside).unbind(1)
        radii = (rows["search_box"][:, 2:] * rows["template_fraction"] * _EXCLUSION_RADIUS)[:, None, :, None]
        excluded = rows["excluded_positions"].unflatten(1, (EXCLUSION_COUNT, 2, 1))
        near_x, near_y = ((points[:, None] - excluded).abs_() < radii).float().unbind(2)
        exclusions = (near_y[..., None] * near_x[:, :, None]).sum(1)
        return exclusions.add_(along_x[:, None]).add_(along_y[..., None]).mul_(_EXCLUSION_PENALTY)


def _strip_model(model: Model) -> Model:
    return replace(model, scale=None, appearance=None)
