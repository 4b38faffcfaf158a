import json
import shutil
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy import stats

from tests.helpers import read_box_files, track_frames
from tracker.evaluation.datasets import frame_sources
from tracker.evaluation.metrics import compute_metrics
from tracker.evaluation.running.peers import list_available_peers
from tracker.media.images import read_image


def test_eval_scores_the_boxes_that_it_writes(run, clip, tmp_path):
    status, out, _ = run("eval set --out scores --set attention=tree")
    entry = json.loads((tmp_path / "scores/summary.json").read_text())["trackers"]["default"]
    boxes = np.loadtxt("scores/default/[bold]Flower.txt", delimiter=",") - (1, 1, 0, 0)
    assert (status, entry["settings"]["attention"], entry["precision"]) == (0, "tree", 1)
    assert entry["auc"] == pytest.approx(compute_metrics(boxes, clip).auc, abs=0.005)
    assert entry["auc"] > 0.8
    assert "[bold]Flower" in out


def test_boxes_are_the_librarys_from_a_video_or_images(evaluate, clip, frames):
    np.savetxt("truth.csv", clip, delimiter=",")
    assert evaluate("clip.mp4 --truth truth.csv --preset bacf")["bacf"]["auc"] > 0.8
    evaluate("images --truth truth.csv --preset bacf")
    written = read_box_files("results/bacf")["img.txt"]
    np.testing.assert_allclose(written[1:], track_frames("bacf", frames[:12], clip[0]), atol=0.001)


@pytest.mark.skipif(not list_available_peers(), reason="needs OpenCV's contrib wheel")
def test_presets_variants_peers_and_stored_results_together(evaluate, sequences):
    evaluate("set --preset mosse --set sigma=0.05", out="earlier")
    shutil.move("earlier/mosse", "stored")
    entries = evaluate("set --preset mosse --preset mosse,grid=16 --set sigma=0.05 --peer csrt --results stored")
    assert [(e["settings"]["grid"], e["settings"]["sigma"]) for e in list(entries.values())[:2]] == [
        (32, 0.05),
        (16, 0.05),
    ]
    assert entries["opencv-csrt"]["auc"] > 0.7
    assert entries["mosse"]["versus"]["stored"]["auc"] == 0
    assert entries["stored"]["fps"] > 0
    assert entries["mosse"]["hardware"]["cpu"]


def test_intervals_are_students_over_the_starts(evaluate, sequences):
    entries = evaluate("set --preset mosse --preset bacf --starts 4")

    def get_aucs(name):
        directories = [name, *(f"{name}/starts/{shift}-of-4" for shift in (2, 3, 4))]
        scored = (evaluate(f"set --results results/{directory}", out="each") for directory in directories)
        return np.array([own[Path(directory).name]["auc"] for own, directory in zip(scored, directories, strict=True)])

    mosse, bacf = get_aucs("mosse"), get_aucs("bacf")
    assert len(set(mosse)) > 1
    assert entries["mosse"]["auc"] == pytest.approx(mosse.mean())
    assert entries["mosse"]["intervals"]["auc"] == pytest.approx(stats.ttest_1samp(mosse, 0).confidence_interval())
    differences = entries["bacf"]["versus"]["mosse"]["intervals"]
    assert differences["auc"] == pytest.approx(stats.ttest_rel(bacf, mosse).confidence_interval())
    by_sequence = ([own["auc"] for own in entries[name]["sequences"].values()] for name in ("bacf", "mosse"))
    assert differences["auc_across_sequences"] == pytest.approx(stats.ttest_rel(*by_sequence).confidence_interval())
    # A comparison follows the results that it was made with.
    entries = evaluate("set --preset mosse --set grid=16")
    (archive_name,) = entries["bacf"]["versus"]
    assert (archive_name[:6], entries[archive_name]["auc"]) == ("mosse@", pytest.approx(mosse.mean()))


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: Path("set/B/img/6.png").write_bytes(b"broken"), "6.png is not a readable image"),
        (lambda: Path("set/B/img/6.png").unlink(), "9 rows, but B has 8 images"),
        (lambda: cv2.imwrite("set/B/img/6.png", np.zeros((9, 9))), "6.png is 9x9"),
        (lambda: Path("set/B/groundtruth_rect.txt").write_text("999,9,9,9\n" * 9), "wholly outside"),
    ],
)
def test_a_broken_sequence_is_named_and_the_rest_run(damage, message, batch, run, sequences):
    damage()
    status, out, error = run(f"eval set --preset mosse --batch {batch} --no-report")
    entry = json.loads(Path("results/summary.json").read_text())["trackers"]["mosse"]
    assert (status, entry["auc"], entry["complete"], list(entry["failed"])) == (1, None, False, ["B"])
    assert entry["partial"]["auc"] == pytest.approx(np.mean([entry["sequences"][name]["auc"] for name in "AC"]))
    assert message in error
    assert "mosse (partial: 2 of 3)" in out


def test_a_batch_of_sequences_tracks_as_each_does_alone(evaluate, sequences):
    evaluate("set --preset bacf", out="alone")
    evaluate("set --preset bacf --batch 3", out="together")
    for name, boxes in read_box_files("alone/bacf").items():
        np.testing.assert_allclose(read_box_files("together/bacf")[name], boxes, atol=0.01)


def test_local_workers_and_a_cluster_give_the_same_boxes(evaluate, sequences):
    distributed = pytest.importorskip("distributed")
    evaluate("set", out="here")
    evaluate("set --jobs 2", out="cores")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        evaluate(f"set --scheduler {cluster.scheduler_address}", out="cluster")
        assert cluster.scheduler.n_tasks >= 3
    assert len(read_box_files("here/default")) == 3
    assert read_box_files("cores/default") == read_box_files("cluster/default") == read_box_files("here/default")


def test_frames_are_not_kept(evaluate, sequences, scene, tmp_path):
    (tmp_path / "long/img").mkdir(parents=True)
    for index in range(600):
        (tmp_path / f"long/img/{index}.png").symlink_to(tmp_path / "set/A/img/1.png")
    np.savetxt("long/groundtruth_rect.txt", [scene.box(0)] * 600)
    evaluate("set --preset mosse")
    tracemalloc.start()
    evaluate("long --preset mosse")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 320 * 240 * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--protocol otb", "expected ope, tre"),
        ("--protocol anchor --preset mosse", "anchor.value"),
        ("--peer boosting", "opencv-csrt"),
        ("--peer nano", "--peer-weights is missing"),
        ("--protocol reset --protocol vots", "same files"),
        ("--results set", "has no results for these sequences"),
        ("--results nowhere", "not a directory"),
        ("--preset mosse --results mosse", "two trackers"),
        ("--sequence D", "no sequence 'D'"),
        ("--subset val", "no subset 'val'"),
        ("--eao 9-3", "increasing"),
        ("--peer csrt --set grid=16", "needs --preset"),
    ],
)
def test_refusals(options, message, run, sequences):
    status, _, error = run(f"eval set {options} --no-report")
    assert status == 1
    assert message in error


def test_a_value_range_reaches_the_tracker_and_replaces_earlier_results(evaluate, clip):
    # Every pixel is below the second range, which makes the frames black.
    aucs = [evaluate(f"set {option}")["default"]["auc"] for option in ("", "--value-range 300,400")]
    assert aucs[0] > aucs[1] + 0.1


def test_each_frame_is_decoded_once_for_all_trackers_starts_and_targets(evaluate, sequences, monkeypatch):
    shutil.copy("set/A/groundtruth_rect.txt", "set/A/groundtruth_rect.2.txt")
    paths = []
    monkeypatch.setattr(frame_sources, "read_image", lambda path: paths.append(path) or read_image(path))
    evaluate("set --preset mosse --preset mosse,grid=16 --starts 3 --protocol reset")
    assert len(paths) == len(set(paths)) == 12 + 9 + 15


def test_the_csv_of_track_is_read_as_a_result_and_as_truth(run, evaluate, clip):
    Path("tracked").mkdir()
    box = ",".join(map(str, clip[0]))
    assert run(f"track images --box {box} --preset mosse --out tracked/[bold]Flower.csv")[0] == 0
    entries = evaluate("set --preset mosse --results tracked")
    assert entries["tracked"]["auc"] == pytest.approx(entries["mosse"]["auc"], abs=0.005)
    entries = evaluate("images --truth tracked/[bold]Flower.csv --preset mosse", out="own")
    assert entries["mosse"]["auc"] == pytest.approx(20 / 21)
