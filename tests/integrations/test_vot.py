"""Against the latest vot-toolkit. Release 0.7.4 runs the two protocols that it can only score."""

import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.segmentation.test_segment import render_scene
from tracker.evaluation.rasters import compute_pixel_iou, rasterize_region
from tracker.formats import regions
from tracker.formats.region_files import read_regions

vot = pytest.importorskip("vot")

OLD_TOOLKIT = Path(sys.prefix, "vot-0.7.4")
RUN_TOOLKIT = "import vot; vot.check_updates = lambda: (False, None); from vot.utilities.cli import main; main()"
EAO = {"low": 4, "high": 30}
EXPERIMENTS = {
    "reset": (
        {"type": "supervised", "repetitions": 1, "skip_initialize": 5},
        [{"type": "supervised_average_ar"}, {"type": "supervised_eao_score", **EAO}],
    ),
    "anchor": (
        {"type": "multistart"},
        [{"type": "multistart_average_ar"}, {"type": "multistart_eao_score", **EAO}],
    ),
    "unsupervised": ({"type": "unsupervised", "repetitions": 1}, [{"type": "average_accuracy", "burnin": 1}]),
    "longterm": ({"type": "unsupervised", "repetitions": 1}, [{"type": "average_tpr"}]),
    "vots": (
        {"type": "unsupervised", "repetitions": 1, "multiobject": True},
        [
            {"type": "average_accuracy", "burnin": 0, "ignore_unknown": False, "weighted": False},
            {"type": "longterm_ar"},
            {"type": "average_quality_auxiliary"},
        ],
    ),
}
# Our names for what each experiment's analyses return, in their order.
SCORES = {
    "reset": [["accuracy", "robustness"], ["eao"]],
    "anchor": [["accuracy", "robustness"], ["eao"]],
    "unsupervised": [["accuracy"]],
    "longterm": [["precision", "recall", "f_score"]],
    "vots": [
        ["quality"],
        ["accuracy", "robustness"],
        ["not_reported_error", "drift_rate_error", "absence_detection_quality"],
    ],
}


def create_region(kind, box, rng):
    from vot.region import Mask, Polygon, Rectangle

    x, y, w, h = box
    if kind == "polygon":
        return Polygon(cv2.boxPoints(((x + w / 2, y + h / 2), (w, h * 0.7), rng.uniform(0, 180))).tolist())
    if kind == "mask":
        return Mask(rng.random((int(h), int(w))) < 0.8, (max(int(x), 0), max(int(y), 0)))
    return Rectangle(x, y, w, h)


def write_vot_sequence(kind, length, absences, scene, frames):
    """The truth moves away from the flower for a while, so that the tracker fails."""
    directory, rng, rows = Path("sequences", kind), np.random.default_rng(length), []
    (directory / "color").mkdir(parents=True)
    for index in range(length):
        cv2.imwrite(str(directory / f"color/{index + 1:08}.jpg"), frames[index])
        box = np.add(scene.box(index), (150, -110, 0, 0) if 14 <= index < 27 else rng.normal(0, 2, 4))
        rows.append("nan,nan,nan,nan" if absences and 8 <= index < 12 else str(create_region(kind, box, rng)))
    (directory / "groundtruth.txt").write_text("\n".join(rows))
    (directory / "sequence").write_text("channels.color=color/%08d.jpg\nformat=default\nfps=30\n")
    np.savetxt(directory / "anchor.value", [{0: 1, length - 1: -1}.get(index, 0) for index in range(length)])
    with Path("sequences/list.txt").open("a") as names:
        print(kind, file=names)


@pytest.fixture
def toolkit(run, monkeypatch):
    """Set up a workspace for a protocol, run a `vot` command in it, and return any scores by our names."""
    monkeypatch.setattr(vot, "check_updates", lambda: (False, None))
    from vot.utilities import cli

    def toolkit(command, protocol, tracker, preset="mosse"):
        settings, analyses = EXPERIMENTS[protocol]
        name = "baseline" if protocol in ("reset", "anchor", "vots") else protocol
        Path("stack.yaml").write_text(
            json.dumps({"title": "test", "experiments": {name: settings | {"analyses": analyses}}})
        )
        Path("config.yaml").write_text("stack: ./stack.yaml\nregistry: [./trackers.ini]")
        Path("trackers.ini").write_text(
            run(f"trax --ini --preset {preset}")[1].replace("[attentional]", f"[{tracker}]")
        )
        options = ["--format", "json", "--name", protocol + tracker] * (command == "analysis")
        monkeypatch.setattr(sys, "argv", ["vot", command, "--workspace", str(Path.cwd()), *options, tracker])
        if command == "evaluate" and protocol in ("reset", "anchor"):
            if not OLD_TOOLKIT.exists():
                pytest.skip("needs vot-toolkit 0.7.4, which scripts/check installs")
            environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(OLD_TOOLKIT), *sys.path])}
            subprocess.run([sys.executable, "-c", RUN_TOOLKIT, *sys.argv[1:]], env=environment, check=True)
            return None
        with pytest.raises(SystemExit):
            cli.main()
        if not options:
            return None
        results = json.loads(Path(f"analysis/{protocol}{tracker}.json").read_text())["results"][name]["results"]
        return {
            k: v
            for keys, row in zip(SCORES[protocol], results, strict=True)
            for k, v in zip(keys, row[0], strict=False)
        }

    return toolkit


@pytest.mark.parametrize("protocol", ["reset", "anchor", "unsupervised", "longterm"])
def test_the_toolkit_scores_our_files_as_we_do(protocol, toolkit, evaluate, scene, frames):
    for kind, length in (("box", 40), ("polygon", 36), ("mask", 31)):
        write_vot_sequence(kind, length, protocol != "reset", scene, frames)
    ours = evaluate(f"sequences --preset mosse --protocol {protocol} --eao 4-30")["mosse"]["protocols"][protocol]
    theirs = toolkit("analysis", protocol, "mosse")
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, abs=1e-4)
    assert min(theirs.values()) > 0.05


@pytest.mark.parametrize("protocol", ["reset", "anchor", "longterm"])
def test_a_run_over_trax_scores_as_our_own_does(protocol, toolkit, evaluate, scene, frames):
    write_vot_sequence("polygon", 40, protocol == "longterm", scene, frames)
    toolkit("evaluate", protocol, "served")
    theirs = toolkit("analysis", protocol, "served")
    found = evaluate(f"sequences --preset mosse --results results/served --protocol {protocol} --eao 4-30")
    stored, own = (
        {name: found[tracker]["protocols"][protocol][name] for name in theirs} for tracker in ("served", "mosse")
    )
    assert stored == pytest.approx(theirs, abs=1e-4)
    assert own == pytest.approx(theirs, abs=0.005)


def test_masks_over_trax_score_as_our_own_do(segment, toolkit, evaluate):
    frames, masks = zip(*map(render_scene, range(5)), strict=True)
    (directory := Path("sequences/shapes/color")).mkdir(parents=True)
    for number, frame in enumerate(frames, 1):
        cv2.imwrite(str(directory / f"{number:08}.jpg"), frame)
    (directory.parent / "groundtruth.txt").write_text("".join(f"{regions.Mask.encode(pair[0])}\n" for pair in masks))
    (directory.parent / "sequence").write_text("channels.color=color/%08d.jpg\nformat=default\nfps=30\n")
    Path("sequences/list.txt").write_text("shapes\n")
    toolkit("evaluate", "unsupervised", "served", "segment --set mask_size=128")
    expected = toolkit("analysis", "unsupervised", "served")["accuracy"]
    found = evaluate("sequences --preset segment --set mask_size=128 --results results/served --burn-in 1")
    accuracies = [entry["protocols"]["unsupervised"]["accuracy"] for entry in found.values()]
    assert (accuracies, expected > 0.9) == (pytest.approx([expected] * 2, abs=1e-4), True)


def test_the_toolkit_scores_vots_as_we_do(toolkit, evaluate, scene, frames):
    rng = np.random.default_rng(0)
    for name, length, object_count in (("box", 40, 2), ("mask", 36, 3), ("polygon", 31, 1)):
        write_vot_sequence(name, length, False, scene, frames)
        directory = Path("sequences", name)
        rows = (directory / "groundtruth.txt").read_text().splitlines()
        for file_name in ("groundtruth.txt", "anchor.value"):
            (directory / file_name).unlink()
        for number in range(1, object_count + 1):
            absent = range(28 - 8 * number, 31)
            own_rows = ["m0,0,0,0,0" if index in absent else row for index, row in enumerate(rows)]
            (directory / f"groundtruth_{number}.txt").write_text("\n".join(own_rows))
    evaluate("sequences --preset mosse")
    # Every kind of error needs frames where the object is reported absent.
    for path in Path("results/mosse/baseline").rglob("*_001.txt"):
        first, *rows = path.read_text().splitlines()
        path.write_text("\n".join([first, *("0" if rng.random() < 0.3 else row for row in rows)]))
    ours = evaluate("sequences --results results/mosse", out="scores")["mosse"]["protocols"]["vots"]
    theirs = toolkit("analysis", "vots", "mosse")
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, abs=1e-4)
    assert (len(theirs), min(theirs.values()) > 0.02) == (6, True)


def test_overlaps_and_the_binary_format(tmp_path):
    from vot.region import calculate_overlaps
    from vot.region.io import write_trajectory

    rng = np.random.default_rng(0)
    boxes = rng.uniform((-15, -15, 20, 20), (60, 40, 70, 70), (2, 600, 4))
    made = [[create_region(rng.choice(["box", "polygon", "mask"]), box, rng) for box in side] for side in boxes]
    write_trajectory(str(tmp_path / "a.txt"), made[0])
    write_trajectory(str(tmp_path / "b.bin"), made[1])
    read = [read_regions(tmp_path / name, is_result=True) for name in ("a.txt", "b.bin")]
    ours = [compute_pixel_iou(*(rasterize_region(side, index, (100, 80)) for side in read)) for index in range(600)]
    errors = np.abs(np.subtract(ours, calculate_overlaps(*made, (100, 80))))
    assert errors.max() < 0.005
    assert errors.mean() < 5e-5
    (tmp_path / "b.bin").write_bytes((tmp_path / "b.bin").read_bytes()[:-3])
    with pytest.raises(ValueError, match="not a complete result file"):
        read_regions(tmp_path / "b.bin", is_result=True)
