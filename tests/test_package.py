import os
import subprocess
import sys
from pathlib import Path


def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    site = tmp_path / "site"
    install = ["pip", "install", "--no-deps", "--no-build-isolation", "--no-index", "--target", site]
    subprocess.run([sys.executable, "-m", *install, Path(__file__).parents[1]], check=True)
    command = [sys.executable, site / "bin/tracker", "demo", "--frames", "5", "--preset", "mosse"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    assert (tmp_path / "demo.mp4").stat().st_size > 0
    # Numba caches beside the code that ran.
    assert list((site / "tracker/ops/numba/__pycache__").glob("*.nbi"))
