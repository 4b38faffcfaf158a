"""The one-dimensional correlation filter along a scale pyramid."""

import math

import torch
from torch import Tensor

from tracker.ops.constants import MIN_SCALE_PEAK, SCALE_RIDGE
from tracker.ops.reference.common import blend, multiply_matrices
from tracker.ops.reference.peaks import fit_parabola
from tracker.ops.signals import create_scale_analysis, create_scale_label, create_scale_synthesis, get_constant
from tracker.ops.state import ScaleState, copy_where_
from tracker.ops.tables import SCALE, Batch


def measure_scale(batch: Batch, state: ScaleState, features: Tensor, log_range: float) -> Tensor:
    rows, device, level_count = batch.rows, features.device, features.shape[1]
    spectra = multiply_matrices(get_constant(device, create_scale_analysis, level_count), features[:, None])
    products = (_join_parts(spectra) * _join_parts(state.numerator)).sum(2) / (state.energy + SCALE_RIDGE)
    synthesis = get_constant(device, create_scale_synthesis, level_count)
    responses = multiply_matrices(torch.cat([products.real, products.imag], 1), synthesis.flatten(0, 1))
    height, index = responses.max(1)
    offset, rise = fit_parabola(responses, index)
    offset = torch.where(batch.get_mask(SCALE) & (height + rise > MIN_SCALE_PEAK), offset * rows["scale_gain"], 0)
    rows["scale_offset"].copy_(offset)
    for size in (rows["growth"], rows["target_box"][:, 2:]):
        size.mul_((offset[:, None] * log_range).exp())
    return spectra


def update_scale(batch: Batch, state: ScaleState, spectra: Tensor) -> None:
    frequency_count, rates, mask = spectra.shape[2], batch.rows["scale_rate"], batch.get_mask(SCALE)
    magnitudes, phases = get_constant(spectra.device, create_scale_label, 2 * frequency_count - 1)
    # Shifting the label to the peak saves sampling the pyramid again.
    shifts = 2 * math.pi * batch.rows["scale_offset"][:, None] * torch.arange(frequency_count, device=spectra.device)
    numerator = _join_parts(spectra).conj() * torch.polar(magnitudes, phases - shifts)[..., None]
    copy_where_(state.numerator, blend(state.numerator, torch.stack([numerator.real, numerator.imag], 1), rates), mask)
    copy_where_(state.energy, blend(state.energy, spectra.square().sum((1, 3)), rates), mask)


def _join_parts(parts: Tensor) -> Tensor:
    return torch.complex(*parts.unbind(1))
