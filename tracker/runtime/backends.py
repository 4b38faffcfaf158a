"""Choosing a backend and a runner for a device."""

import warnings
from functools import cache

import numpy as np
import torch

from tracker.config import Config
from tracker.ops import reference
from tracker.ops.backend import Backend
from tracker.ops.tables import FRAME, LOCATE, ROW, Batch, Table
from tracker.runtime.cpu import CpuRunner
from tracker.runtime.graphs import GraphRunner
from tracker.runtime.queue import CudaQueue
from tracker.runtime.runner import Runner


def create_runner(config: Config, device: torch.device) -> Runner:
    return (
        CpuRunner(config) if device.type == "cpu" else GraphRunner(config, get_cuda_backend(device), CudaQueue(device))
    )


@cache
def get_cuda_backend(device: torch.device) -> Backend:
    """Triton if it can launch a kernel on `device`. Otherwise the reference backend, with one warning."""
    try:
        from tracker.ops import triton as triton_backend

        with torch.cuda.device(device):
            frames = Table.from_records(np.zeros(1, FRAME), device)
            batch = Batch(Table.from_records(np.zeros(1, ROW), device), frames, frames)
            triton_backend.compute_spectra(batch, LOCATE, torch.zeros(1, 1, 16, 16, device=device), None)
    # A missing module, C compiler, Python header or cache directory, and an unsupported GPU, each raise another type.
    except Exception as error:
        warnings.warn(f"Triton cannot run on {device}, so the slower torch backend is used: {error!r}", stacklevel=2)
        return reference
    return triton_backend
