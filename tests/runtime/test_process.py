"""Threads, forks and Numba's cache."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tracker import MultiTracker
from tracker.media.crowd import Crowd

JIT_SOURCE = Path(__file__).parents[2] / "tracker/ops/jit.py"


def test_two_threads_give_the_results_of_one(request):
    def run_crowd():
        crowd, tracker = Crowd(640, 480, 37), MultiTracker(device="cpu")
        tracker.add_targets(crowd.render_frame(0), crowd.get_boxes(0))
        return [tracker.update(crowd.render_frame(index, hidden_count=3)) for index in range(1, 5)]

    expected = run_crowd()
    request.addfinalizer(lambda: torch.set_num_threads(1))
    torch.set_num_threads(2)
    assert run_crowd() == expected


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_after_two_threads_have_tracked_goes_on():
    program = """
import copy, os, signal, numpy, torch
from tracker import MultiTracker
torch.set_num_threads(2)
frame = numpy.random.default_rng(0).integers(0, 256, (40, 60, 3), numpy.uint8).repeat(6, 0).repeat(6, 1)
def run(name):
    tracker = MultiTracker(name, "cpu")
    tracker.add_targets(frame, [(20 + 60 * index, 90, 30, 30) for index in range(5)])
    return copy.deepcopy(tracker).update(frame).boxes.round(2).tolist()
expected = run("default"), run("acfn")
if os.fork() == 0:
    signal.alarm(60)
    os._exit(0 if (run("default"), run("acfn")) == expected else 1)
print(os.wait()[1])
"""
    assert subprocess.check_output([sys.executable, "-W", "ignore", "-c", program], text=True) == "0\n"


@pytest.fixture
def run_kernel(tmp_path):
    """Run a kernel that reads a constant of another file, in a package that has only those and the real `jit`."""
    (tmp_path / "tracker/ops").mkdir(parents=True)
    (tmp_path / "tracker/__init__.py").touch()
    (tmp_path / "tracker/ops/jit.py").write_bytes(JIT_SOURCE.read_bytes())
    kernel = "from tracker.ops import constants\nfrom tracker.ops.jit import jit\nget = jit(lambda: constants.VALUE)\n"
    (tmp_path / "tracker/kernel.py").write_text(kernel)

    def run_kernel(value, **variables):
        (tmp_path / "tracker/ops/constants.py").write_text(f"VALUE = {value}\n")
        program = "from tracker.kernel import get; print(get(), sum(get.stats.cache_hits.values()))"
        environment = {name: text for name, text in os.environ.items() if not name.startswith("NUMBA_")} | variables
        return subprocess.check_output(
            [sys.executable, "-Bc", program], cwd=tmp_path, env=environment, text=True
        ).split()

    return run_kernel


def test_the_cache_is_used_until_a_constant_in_another_file_changes(run_kernel):
    assert [run_kernel(value) for value in (1, 1, 2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_kernels_run_without_a_writable_cache(run_kernel, tmp_path):
    # A file in place of each cache directory cannot be written to, even by root.
    (blocker := tmp_path / "tracker/__pycache__").touch()
    assert [run_kernel(1, HOME=str(blocker), XDG_CACHE_HOME=str(blocker)) for _ in range(2)] == [["1", "0"]] * 2
