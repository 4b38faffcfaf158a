"""Against the real got10k toolkit."""

from pathlib import Path

import numpy as np
import pytest

from tests.helpers import track_frames, write_sequence

experiments = pytest.importorskip("got10k.experiments")


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr("got10k.datasets.OTB._download", lambda *_: None)
    for experiment in (experiments.ExperimentOTB, experiments.ExperimentGOT10k):
        monkeypatch.setattr(experiment, "plot_curves", lambda *_: None)


@pytest.fixture
def adapter():
    from tracker.integrations.got10k import Got10kTracker

    return Got10kTracker("mosse", "cpu", name="theirs")


def write_jpeg_sequence(directory, frames, truth, images="img", name="groundtruth_rect.txt"):
    write_sequence(directory, frames, truth, images, name)
    # The toolkit lists only *.jpg, in plain order, and both decoders go by content.
    for path in (directory / images).glob("*.png"):
        path.rename(path.with_name(f"{int(path.stem):04}.jpg"))


def create_noisy_truth(scene, indices, seed):
    truth = np.array([scene.box(index) for index in indices])
    truth[1:] += np.random.default_rng(seed).normal(0, 9, truth[1:].shape)
    return truth.round().clip([-99, -99, 5, 5])


def test_otb_scores_agree_both_ways(adapter, evaluate, scene, frames, tmp_path):
    for number in (1, 2):
        write_jpeg_sequence(
            tmp_path / "otb/Jogging",
            frames,
            create_noisy_truth(scene, range(40), number),
            name=f"groundtruth_rect.{number}.txt",
        )
    for name, rows in (("Tiger1", 354), ("Twinnings", 472)):
        truth = create_noisy_truth(scene, [0] * rows, rows)
        truth[-1] *= name == "Tiger1"
        write_jpeg_sequence(tmp_path / "otb" / name, [frames[0][:160, :100]] * rows, truth)
    experiment = experiments.ExperimentOTB("otb")
    experiment.run(adapter)
    ours = evaluate("otb --preset mosse --got10k-otb --results results/OTB2015/theirs", out="results/OTB2015")
    for name, report in experiment.report(["theirs", "mosse"]).items():
        for sequence, scores in report["seq_wise"].items():
            own = ours[name]["sequences"][sequence]
            assert (own["auc"], own["precision"]) == pytest.approx((scores["success_score"], scores["precision_score"]))
        assert ours[name]["auc"] == pytest.approx(report["overall"]["success_score"])
    boxes = np.loadtxt("results/OTB2015/theirs/Jogging.1.txt", delimiter=",")
    np.testing.assert_allclose(boxes[1:], track_frames("mosse", frames, boxes[0]), atol=0.01)


def test_got10k_scores_agree_both_ways(adapter, evaluate, scene, frames, tmp_path):
    names = [f"GOT-10k_Val_00000{number}" for number in (1, 2)]
    for name, length in zip(names, (40, 15), strict=True):
        directory, truth = tmp_path / "got/val" / name, create_noisy_truth(scene, range(length), length)
        # These boxes hang over the frame's top.
        write_jpeg_sequence(
            directory, [frame[105:] for frame in frames[:length]], truth - (0, 105, 0, 0), ".", "groundtruth.txt"
        )
        (directory / "meta_info.ini").write_text("[METAINFO]\nresolution: (320, 135)")
        for label in ("cover", "absence", "cut_by_image"):
            np.savetxt(directory / f"{label}.label", np.arange(1, length + 1) % 5, fmt="%d")
    Path("got/val/list.txt").write_text("\n".join(names))
    experiment = experiments.ExperimentGOT10k("got", subset="val")
    adapter.is_deterministic = False
    experiment.run(adapter)
    ours = evaluate("got --preset mosse --results results/GOT-10k/theirs", out="results/GOT-10k")
    for name, report in experiment.report(["theirs", "mosse"]).items():
        own = ours[name]["protocols"]["got10k"]
        assert (own["ao"], own["sr50"]) == pytest.approx((report["overall"]["ao"], report["overall"]["sr"]))
        assert 0.1 < own["sr50"] < 0.9


def test_a_test_split_is_run_but_not_scored(evaluate, scene, frames, tmp_path):
    name = "GOT-10k_Test_000001"
    write_jpeg_sequence(tmp_path / "got/test" / name, frames[:5], [scene.box(0)], ".", "groundtruth.txt")
    Path("got/test/list.txt").write_text(name)
    assert evaluate("got --preset mosse")["mosse"]["auc"] is None
    assert np.loadtxt(f"results/mosse/{name}/{name}_001.txt", delimiter=",").shape == (5, 4)
