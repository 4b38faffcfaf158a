"""Compile every Triton kernel that `default` and `mosse` launch, without a GPU: `python -m tests.ops.compile_kernels`.

It prints each kernel's name and its shared memory for each architecture, which must fit that architecture.
"""

import sys

import numpy as np
import triton
from triton.backends.compiler import GPUTarget

from tracker import PRESETS
from tracker.core.model import Model
from tracker.core.recovery.scanner import TileScanner
from tracker.ops import triton as triton_backend
from tracker.ops.signals import CPU
from tracker.ops.state import allocate_state
from tracker.ops.tables import ALL_TASKS, FRAME, ROW, Batch, Table
from tracker.ops.triton.common import intercept_launches

# The most shared memory for one block, in bytes, from CUDA's programming guide.
SHARED_MEMORY = {80: 163 * 1024, 87: 163 * 1024, 90: 227 * 1024}


class CompileOnlyDriver:
    """Stands for a GPU of one architecture, so that Triton specializes each kernel as it does for a real launch."""

    def __init__(self, architecture):
        self.architecture = architecture

    def get_current_device(self):
        return self.architecture

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.architecture, 32)


def record_launches(config):
    launches, frames = [], Table.from_records(np.zeros(1, FRAME), CPU)
    batch = Batch(Table.from_records(np.zeros(1, ROW), CPU), frames, frames)
    model = allocate_state(Model.create(config, triton_backend, CPU), 1)
    with intercept_launches(launches.append):
        model.learn(batch, ALL_TASKS, model.measure(batch, ALL_TASKS))
        if config.recover:
            TileScanner.allocate(model, 1).scan(batch)
    return launches


def compile_launch(launch, architecture):
    triton.runtime.driver.set_active(CompileOnlyDriver(architecture))
    return launch.kernel.warmup(*launch.arguments, grid=launch.grid, **launch.options)


def main(architectures):
    # One launch of each kernel: the last one, which for the transforms is the largest.
    launches = {launch.kernel: launch for name in ("mosse", "default") for launch in record_launches(PRESETS[name])}
    for launch in launches.values():
        usage = {architecture: compile_launch(launch, architecture).metadata.shared for architecture in architectures}
        assert all(size <= SHARED_MEMORY[architecture] for architecture, size in usage.items()), usage
        print(launch.kernel.__name__, *usage.values(), flush=True)


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]] or list(SHARED_MEMORY))
