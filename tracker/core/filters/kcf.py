"""Kernelized correlation filters (KCF) of Henriques and others (2015), and the bank of four that SCT and ACFN share.

Filter number f uses gradients if f < 2 and color otherwise, with a Gaussian kernel if f is even and a polynomial one
otherwise.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from tracker.config import Config
from tracker.ops.backend import Backend
from tracker.ops.constants import HOG_CHANNELS
from tracker.ops.reference.common import blend, get_table
from tracker.ops.signals import create_label, get_constant
from tracker.ops.state import State, create_rows
from tracker.ops.tables import LOCATE, Batch

FILTER_COUNT = 4
_RIDGE = 1e-4
_GAUSSIAN_SIGMA, _POLYNOMIAL_DEGREE = 0.5, 9
_COLOR_CHANNELS = 3
_MIN_GRADIENT = 1e-3


@dataclass(slots=True)
class KcfState(State):
    """D copies of the bank: conjugate `templates` (B, D, 2, C, N, H), and real `inverses` (B, D, 4, N, H).

    An inverse is 1 / (the spectrum of the template's kernel with itself + ridge).
    """

    templates: Tensor
    inverses: Tensor

    def blend(self, new: "KcfState", rates: Tensor) -> "KcfState":
        return KcfState(blend(self.templates, new.templates, rates), blend(self.inverses, new.inverses, rates))


def compute_energy(spectra: Tensor) -> Tensor:
    """The sum of squares (...) of the features whose half spectra are `spectra` (..., C, N, H)."""
    columns = torch.view_as_real(spectra).square().sum((-4, -3)).sum(-1)
    # Each column but the first and last also stands for its mirror image.
    return (2 * columns.sum(-1) - columns[..., 0] - columns[..., -1]) / spectra.shape[-2] ** 2


def has_texture(features: Tensor) -> Tensor:
    """Whether (B,) `features` (B, 2, C, ...) have any gradient. A kernel filter peaks even on a blank patch."""
    return features[:, 0].abs().flatten(1).amax(1) > _MIN_GRADIENT


class KcfBank:
    def __init__(self, config: Config, backend: Backend, device: torch.device) -> None:
        self._config, self._backend = config, backend
        self.label = get_constant(device, create_label, config.grid, config.sigma_cells)
        self._numbers = torch.arange(FILTER_COUNT, device=device)

    def create_state(self, copy_count: int) -> KcfState:
        device, shape = self.label.device, self.label.shape
        templates = create_rows(device, copy_count, 2, self._config.channels, *shape, dtype=torch.complex64)
        return KcfState(templates, create_rows(device, copy_count, FILTER_COUNT, *shape))

    def split_features(self, features: Tensor) -> Tensor:
        """(M, C + 3, N, N) to gradients and zero-padded colors (M, 2, C, N, N)."""
        return functional.pad(features, (0, 0, 0, 0, 0, self._config.channels - _COLOR_CHANNELS)).unflatten(1, (2, -1))

    def compute_spectra(self, batch: Batch, features: Tensor) -> Tensor:
        """(M, 2, C, N, N) to (B, S, 2, C, N, H)."""
        spectra = self._backend.compute_spectra(batch, LOCATE, features.flatten(1, 2), None)
        return spectra.view(len(batch), -1, *features.shape[1:3], *self.label.shape)

    def compute_kernels(
        self, batch: Batch, spectra: Tensor, templates: Tensor, modules: tuple[Tensor, Tensor, Tensor] | None = None
    ) -> Tensor:
        """The spectra (B, K, N, H) of the kernels between a template and every shift of a patch, for K modules.

        Args:
            modules: Each module's index into `spectra` (B, S, 2, C, N, H), index into `templates`, and filter number,
                all (B, K). By default, the four filters of the first patch and the first copy.
        """
        patches, copies, numbers = modules or (self._numbers * 0, self._numbers * 0, self._numbers)
        rows, size = torch.arange(len(batch), device=spectra.device)[:, None], self._config.grid
        patch_indices, template_indices = (rows, patches, numbers // 2), (rows, copies, numbers // 2)
        pairs = spectra[patch_indices].flatten(0, 1), templates[template_indices].flatten(0, 1)
        products = self._backend.compute_responses(batch, LOCATE, *pairs, size).view(len(batch), -1, size, size)
        energies = compute_energy(spectra)[patch_indices] + compute_energy(templates)[template_indices]
        value_counts = get_table((HOG_CHANNELS, _COLOR_CHANNELS), spectra)[numbers // 2, None, None] * size**2
        products /= value_counts
        gaussian = (
            (energies[..., None, None] / value_counts).sub(products, alpha=2).relu_().mul_(-1 / _GAUSSIAN_SIGMA**2)
        )
        polynomial = products.clamp_(min=-0.999).log1p_().mul_(_POLYNOMIAL_DEGREE)
        exponents = torch.where(numbers[..., None, None] % 2 == 0, gaussian, polynomial)
        # The kernel is nearly 1 everywhere, so float32 would lose its variation if the 1 were transformed too.
        kernels = self._backend.compute_spectra(batch, LOCATE, exponents.expm1_(), None)
        kernels[..., 0, 0].add_(size**2)
        return kernels

    def train(self, batch: Batch, features: Tensor) -> tuple[KcfState, Tensor]:
        """Return one copy trained on `features` (B, 2, C, N, N), and their kernels with themselves (B, 4, N, H)."""
        spectra = self.compute_spectra(batch, features)
        kernels = self.compute_kernels(batch, spectra, templates := spectra.conj_physical())
        return KcfState(templates, 1 / (kernels.real.clamp(min=0) + _RIDGE)[:, None]), kernels

    def compute_responses(self, batch: Batch, kernels: Tensor, inverses: Tensor) -> Tensor:
        """(B, K, N, H) to (B, K, N, N)."""
        spectra, size = (kernels * (inverses * self.label)).flatten(0, 1)[:, None], self._config.grid
        return self._backend.compute_responses(batch, LOCATE, spectra, None, size).view(len(batch), -1, size, size)
