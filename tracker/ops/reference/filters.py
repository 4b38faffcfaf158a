"""Learning the correlation filters."""

import math

import torch
from torch import Tensor

from tracker.ops.constants import MOSSE_EPSILON
from tracker.ops.reference.common import blend
from tracker.ops.signals import create_checkerboard, get_constant, plan_admm
from tracker.ops.state import BacfState, MosseState, copy_where_
from tracker.ops.tables import LEARN, SOLVE, Batch


def update_templates(batch: Batch, templates: Tensor, spectra: Tensor, rate: float) -> None:
    shifted = shift_spectra(spectra, batch.rows["offset"])
    copy_where_(templates, blend(templates, shifted, batch.rows["update_weight"] * rate), batch.get_mask(LEARN))


def update_mosse(batch: Batch, state: MosseState, spectra: Tensor, label: Tensor, rate: float) -> None:
    shifted, mask = shift_spectra(spectra, batch.rows["offset"]), batch.get_mask(LEARN)
    for mean, term in zip((state.numerator, state.energy), compute_mosse_terms(shifted, label), strict=True):
        copy_where_(mean, blend(mean, term, batch.rows["update_weight"] * rate), mask)
    copy_where_(state.filter, state.numerator / state.energy, mask)


def compute_mosse_terms(spectra: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
    """One frame's numerator and energy."""
    return label * spectra.conj_physical(), spectra.abs().square() + MOSSE_EPSILON


def shift_spectra(spectra: Tensor, offsets: Tensor) -> Tensor:
    """Move what lies at `offsets` (B, 2), fractions of the plane, to the center."""
    size = spectra.shape[2]
    angles = 2 * math.pi * offsets[..., None] * torch.fft.fftfreq(size, 1 / size, device=spectra.device)
    sines = angles.sin()
    sines[..., size // 2].zero_()  # The Nyquist term stays real.
    along_x, along_y = torch.complex(angles.cos(), sines).unbind(1)
    return spectra * (along_y[:, None, :, None] * along_x[:, None, None, : size // 2 + 1])


def solve_filters(
    batch: Batch,
    state: BacfState,
    foreground: Tensor | None,
    strength: float,
    label: Tensor,
    penalties: tuple[float, ...],
) -> None:
    """Minimize |label - (mask * h) correlated with the template|^2 + ridge |h|^2, subject to g = the spectrum of h."""
    template, size = state.template, label.shape[0]
    mask = state.mask if foreground is None else state.mask * (foreground * strength + 1 - strength)
    energy = template.abs().square().sum(1, keepdim=True)
    damping, iterations = plan_admm(size, penalties)
    # `dual` is g plus the Lagrange multiplier over the penalty.
    dual = template * (label / (energy + damping))
    for iteration in iterations:
        masked = torch.fft.rfft2(torch.fft.irfft2(dual) * (mask * iteration.mask_gain)[:, None])
        prior = masked - (dual - masked) * iteration.multiplier_gain
        # Sherman-Morrison: each frequency's system is a rank-one update of the identity.
        residual = (label - (prior * template.conj()).sum(1, keepdim=True)) / (energy + iteration.damping)
        solution, dual = prior + template * residual, masked + template * residual
    # The filter was solved in the middle of the grid, where the mask is.
    solution = solution.conj_physical() * get_constant(label.device, create_checkerboard, size)
    copy_where_(state.filter, solution, batch.get_mask(SOLVE))
