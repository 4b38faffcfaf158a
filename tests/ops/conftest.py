"""Every test here runs on each backend. Triton runs on the GPU if there is one, and in its interpreter otherwise."""

from importlib import import_module

import numpy as np
import pytest
import torch

from tracker.ops.signals import CPU
from tracker.ops.tables import ALL_TASKS, FRAME, ROW, Batch, Table


class BackendUnderTest:
    def __init__(self, name):
        self.name, self.ops = name, import_module(f"tracker.ops.{name}")
        self.device = torch.device("cuda", 0) if name != "numba" and torch.cuda.is_available() else CPU

    def create_tensor(self, values, dtype=None):
        """float32 or complex64, unless `dtype` is given."""
        values = np.asarray(values)
        dtype = dtype or (np.complex64 if values.dtype.kind == "c" else np.float32)
        return torch.from_numpy(np.array(values, dtype, order="C")).to(self.device)

    def create_batch(self, count=1, **fields):
        rows, frames = np.zeros(count, ROW), Table.from_records(np.zeros(count, FRAME), self.device)
        for name, values in ({"tasks": ALL_TASKS} | fields).items():
            rows[name] = values
        return Batch(Table.from_records(rows, self.device), frames, frames)


@pytest.fixture(params=["reference", "numba", "triton"], scope="session")
def backend(request):
    if request.param == "triton":
        pytest.importorskip("triton")
    return BackendUnderTest(request.param)
