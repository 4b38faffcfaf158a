import json
import os
import shutil
import signal
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings
from PIL import ImageGrab

from tests.helpers import write_sequence, write_video
from tracker import PRESETS, Config
from tracker.cli import main
from tracker.core.features.backbone import load_backbone
from tracker.media.scene import Scene
from tracker.ops import numba as numba_backend
from tracker.profiling.simulation import SimulatedQueue
from tracker.runtime.graphs import GraphRunner
from tracker.segmentation.weights import find_directory

BOX_PRESETS = [name for name, config in PRESETS.items() if not config.mask_size]

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(scope="session")
def scene():
    return Scene(320, 240)


@pytest.fixture(scope="session")
def frames(scene):
    return list(scene.frames(40))


@pytest.fixture(scope="session")
def presets():
    """The presets without masks, but for `deep` on a machine that cannot get its weights."""
    try:
        load_backbone(PRESETS["deep"].weights, torch.device("cpu"))
    except ValueError:
        return [name for name in BOX_PRESETS if name != "deep"]
    return BOX_PRESETS


@pytest.fixture(params=BOX_PRESETS)
def preset(request, presets):
    if request.param not in presets:
        pytest.skip("needs the backbone's weights")
    return request.param


@pytest.fixture(scope="session")
def segment():
    """The preset with masks, on small crops."""
    config = Config.preset("segment", mask_size=128)
    try:
        find_directory(config.weights)
    except ValueError:
        pytest.skip("needs transformers and SAM 2's weights")
    return config


@pytest.fixture
def recipe(monkeypatch):
    """Import a script from `models`."""
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "models")
    return import_module


@pytest.fixture
def simulate_gpu(monkeypatch):
    """Make new trackers run the GPU's host code on the CPU with a backend. Returns the queue that they share."""

    def simulate(backend=numba_backend):
        queue = SimulatedQueue()
        for module in ("tracker.trackers", "tracker.runtime.warm_up"):
            monkeypatch.setattr(f"{module}.create_runner", lambda config, _: GraphRunner(config, backend, queue))
        return queue

    return simulate


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run a command in a temporary directory, and return its exit status, output and messages."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(line):
        device = [] if line.startswith("datasets") else ["--device", "cpu"]
        monkeypatch.setattr(sys, "argv", ["tracker", *line.split(), *device])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def browser():
    """Headless Chromium."""
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (driver_path := shutil.which("chromedriver")):
        pytest.skip("needs Chromium and its driver")
    options = webdriver.ChromeOptions()
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in [*flags.split(), *["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as driver:
        yield driver


class Desktop:
    """A virtual screen with one `tracker` command on it."""

    def __init__(self, display):
        self.display, self.environment, self.program = display, os.environ | {"DISPLAY": display}, None

    def start(self, *arguments):
        command = [sys.executable, "-m", "tracker", *arguments]
        self.program = subprocess.Popen(command, env=self.environment, stderr=subprocess.PIPE, text=True)

    def capture_screen(self):
        return np.asarray(ImageGrab.grab(xdisplay=self.display))

    def find_green(self):
        return (self.capture_screen() == (60, 230, 80)).all(2)

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert self.program.poll() is None, self.program.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def send_input(self, words):
        subprocess.run(["xdotool", *words.split()], env=self.environment, check=True)


@pytest.fixture
def desktop():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1000x700x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        desktop = Desktop(f":{server.stdout.readline().strip()}")
        yield desktop
        if desktop.program:
            desktop.program.kill()
            desktop.program.communicate()
        server.terminate()


@pytest.fixture
def clip(tmp_path, scene, frames):
    truth = np.array([scene.box(index) for index in range(12)])
    write_sequence(tmp_path / "set/[bold]Flower", frames[:12], truth + np.array([1, 1, 0, 0]))
    (tmp_path / "images").symlink_to("set/[bold]Flower/img")
    write_video(tmp_path / "clip.mp4", frames[:12])
    return truth


@pytest.fixture
def sequences(tmp_path, scene, frames):
    """Write A, B and C to `set`, with different lengths and frame sizes."""
    for name, first, last, height in (("A", 0, 12, 240), ("B", 5, 14, 200), ("C", 10, 25, 220)):
        truth = [np.add(scene.box(index), (1, 1, 0, 0)) for index in range(first, last)]
        write_sequence(tmp_path / "set" / name, [frame[:height] for frame in frames[first:last]], truth)


@pytest.fixture
def evaluate(run, tmp_path):
    """Run `tracker eval`, which must succeed, and return the summary's trackers."""

    def evaluate(line, out="results"):
        status, _, error = run(f"eval {line} --out {out} --no-report")
        assert status == 0, error
        return json.loads((tmp_path / out / "summary.json").read_text())["trackers"]

    return evaluate
