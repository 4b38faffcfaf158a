import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.ops.conformance import CONFIGS, CheckedBackend, run_steps
from tracker.ops.backend import Backend
from tracker.profiling.simulation import SimulatedQueue
from tracker.runtime.engine import Engine
from tracker.runtime.graphs import GraphRunner
from tracker.runtime.queue import CudaQueue

OPERATIONS = {name for name in dir(Backend) if not name.startswith("_")}
# Between them, these use every operation.
INTERPRETED_CONFIGS = "small", "mosse"


class EagerCudaQueue(CudaQueue):
    def capture(self, functions, warm_up):
        return functions


@pytest.mark.parametrize("name", CONFIGS)
def test_every_operation_of_a_step_equals_the_reference(backend, name):
    is_interpreted = backend.name == "triton" and backend.device.type == "cpu"
    if backend.name == "reference" or (is_interpreted and name not in INTERPRETED_CONFIGS):
        pytest.skip("the reference needs no comparison, and the interpreter is slow")
    checked = CheckedBackend(backend.ops)
    queue = SimulatedQueue() if backend.device.type == "cpu" else EagerCudaQueue(backend.device)
    run_steps(Engine(GraphRunner(CONFIGS[name], checked, queue)), 2 if is_interpreted else 5)
    mosse_operations = {"normalize_intensity", "update_mosse"}
    if name in ("default", "small"):
        assert checked.checked == OPERATIONS - mosse_operations - {"sample_patches", "locate_mosse"}
    assert (checked.checked >= mosse_operations) == (name == "mosse")


@pytest.mark.skipif(torch.cuda.is_available(), reason="the other tests compile them for this GPU")
def test_every_triton_kernel_compiles_for_ampere_orin_and_hopper():
    pytest.importorskip("triton")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    lines = subprocess.check_output([sys.executable, "-m", "tests.ops.compile_kernels"], env=environment, text=True)
    sources = "".join(path.read_text() for path in (Path(__file__).parents[2] / "tracker/ops/triton").glob("*.py"))
    kernels = re.findall(r"^def (_\w+)\(\s*rows\b", sources, re.MULTILINE)
    assert sorted(line.split()[0] for line in lines.splitlines()) == sorted(kernels)
