"""Transforms between planes and half spectra."""

import torch
from torch import Tensor

from tracker.ops.reference.common import multiply_matrices, repeat_rows
from tracker.ops.signals import create_forward_dft, create_inverse_dft, get_constant
from tracker.ops.tables import Batch
from tracker.result import Array


def compute_spectra(batch: Batch, task: int, planes: Tensor, window: Tensor | None) -> Tensor:
    return torch.fft.rfft2(planes if window is None else planes * window).contiguous()


def compute_responses(batch: Batch, task: int, spectra: Tensor, filters: Tensor | None, size: int) -> Tensor:
    products = spectra if filters is None else spectra * repeat_rows(filters, len(spectra))
    responses = torch.fft.irfft2(products.sum(1)).contiguous()
    if size == responses.shape[1]:
        return responses
    interpolation = get_constant(spectra.device, _create_interpolation, responses.shape[1], size)
    return multiply_matrices(interpolation.T, multiply_matrices(responses, interpolation))


def _create_interpolation(size: int, output_size: int) -> Array:
    """The matrix (N, U) that upsamples a periodic signal through its Fourier series."""
    return (create_forward_dft(size)[..., : size // 2 + 1] @ create_inverse_dft(size, output_size)).sum(0)
