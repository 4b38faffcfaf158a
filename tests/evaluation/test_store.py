"""No evaluation replaces another's results, or reuses results that no longer hold."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import read_box_files
from tracker.evaluation.running import runner, worker
from tracker.evaluation.store.result_store import open_store


@pytest.fixture
def tracked_names(monkeypatch):
    """The names of the sequences that are really run."""
    names = []

    def run_task(task):
        names.extend(job.sequence.name for job in task.jobs)
        return worker.run_task(task)

    monkeypatch.setattr(runner, "run_task", run_task)
    return names


def read_tree(directory):
    return {
        str(path.relative_to(directory)): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()
    }


def test_eval_keeps_other_presets_in_the_summary(run, clip, tmp_path):
    assert run("eval set --preset mosse --starts 3")[0] == run("eval set --preset bacf")[0] == 0
    trackers = json.loads((tmp_path / "results/summary.json").read_text())["trackers"]
    assert {name: entry["starts"] for name, entry in trackers.items()} == {"mosse": 3, "bacf": 1}


def test_eval_does_not_replace_a_summary_that_is_not_its_own(run, clip, tmp_path):
    (tmp_path / "summary.json").write_text("[1]")
    status, _, error = run("eval set --out .")
    assert (status, "not a summary" in error, (tmp_path / "summary.json").read_text()) == (1, True, "[1]")


def test_a_summary_from_the_first_release_is_kept_whole(evaluate, clip, tmp_path):
    entry = {"auc": 0.5, "precision": 1.0, "fps": 9.0, "device": "cpu", "starts": 1, "version": "0.1.0"}
    entry |= {"settings": {"grid": 40}, "sequences": {"A": {"auc": 0.5, "precision": 1.0}}}
    (tmp_path / "results").mkdir()
    (tmp_path / "results/summary.json").write_text(json.dumps({"format_version": 1, "trackers": {"bacf": entry}}))
    assert evaluate("set --preset mosse")["bacf"] == entry


@pytest.mark.parametrize(
    ("change", "options", "expected"),
    [
        (lambda patch: None, "", ""),
        (lambda patch: None, "--set grid=16", "ABC"),
        (lambda patch: None, "--starts 2", "ABC"),
        (lambda patch: patch.setattr(runner, "__version__", "9"), "", "ABC"),
        (lambda patch: [patch.setattr(m, "hash_package", lambda: "edited") for m in (runner, worker)], "", "ABC"),
        (lambda patch: Path("results/mosse/A.txt").write_text("1,1,9,9\n" * 12), "", "A"),
        (lambda patch: Path("results/mosse/times/C_time.txt").unlink(), "", "C"),
        (lambda patch: Path("set/B/groundtruth_rect.txt").write_text("9,9,40,40\n" * 9), "", "B"),
        (lambda patch: shutil.copy("set/C/img/9.png", "set/C/img/2.png"), "", "C"),
    ],
)
def test_only_results_that_still_hold_are_reused(
    change, options, expected, evaluate, sequences, tracked_names, monkeypatch
):
    evaluate("set --preset mosse")
    tracked_names.clear()
    change(monkeypatch)
    evaluate(f"set --preset mosse {options}")
    assert "".join(sorted(tracked_names)) == expected


def test_a_killed_run_resumes(evaluate, sequences, tracked_names, tmp_path):
    # Workers take the longest sequence first, so only the last one waits on this pipe.
    image = tmp_path / "set/B/img/5.png"
    original = image.rename(tmp_path / "original.png")
    os.mkfifo(image)
    with subprocess.Popen(
        [sys.executable, "-m", "tracker", "eval", "set", "--preset", "mosse", "--device", "cpu"]
    ) as job:
        while job.poll() is None and not (tmp_path / "results/mosse/.manifests/ope/A").exists():
            time.sleep(0.05)
        time.sleep(0.5)
        job.kill()
    assert (job.returncode, (tmp_path / "results/summary.json").exists()) == (-signal.SIGKILL, False)
    original.replace(image)
    assert evaluate("set --preset mosse")["mosse"]["complete"]
    assert tracked_names == ["B"]


@pytest.mark.parametrize("second_run", ["other", "set --set grid=16", "set --sequence B", "set --starts 2"])
def test_a_second_run_keeps_the_first_runs_entry_and_boxes(second_run, evaluate, sequences, tracked_names):
    shutil.copytree("set/C", "other/A")
    first_entry, first_boxes = evaluate("set --preset mosse")["mosse"], read_box_files("results/mosse")
    entries = evaluate(f"{second_run} --preset mosse")
    (archived,) = (entry for name, entry in entries.items() if name.startswith("mosse@"))
    assert entries["mosse"]["key"] != archived["key"]
    assert archived | {"directory": "mosse"} == first_entry
    assert read_box_files(Path("results", archived["directory"])) == first_boxes
    tracked_names.clear()
    entries = evaluate("set --preset mosse")
    assert (len(entries), entries["mosse"], tracked_names) == (2, first_entry, [])


def test_rerun_archives_finished_results(evaluate, sequences, tracked_names):
    evaluate("set --preset mosse")
    assert len(evaluate("set --preset mosse --rerun")) == len(list(Path("results").glob("mosse*"))) == 2
    assert sorted(tracked_names) == list("AABBCC")


def test_shifted_starts_of_other_settings_are_not_averaged_in(evaluate, sequences):
    evaluate("set --preset mosse --starts 3 --value-range 300,400")
    expected = evaluate("set --preset mosse")["mosse"]["auc"]
    entry = evaluate("set --results results/mosse --starts 3", out="scores")["mosse"]
    assert (entry["auc"], entry["starts"]) == (expected, 1)


def test_one_stored_start_is_compared_with_the_true_start_alone(evaluate, sequences):
    evaluate("set --preset mosse", out="earlier")
    shutil.move("earlier/mosse", "stored")
    entries = evaluate("set --preset mosse --results stored --starts 3")
    difference = entries["mosse"]["versus"]["stored"]
    assert entries["mosse"]["auc"] != entries["stored"]["auc"]
    assert (difference["auc"], "auc" in difference["intervals"]) == (0, False)


def test_changed_weights_are_run_again(evaluate, sequences, tracked_names, presets):
    if "deep" not in presets:
        pytest.skip("needs the backbone's weights")
    from safetensors.torch import load_file, save_file

    from tracker import PRESETS
    from tracker.core.features.backbone import find_weights

    weights, command = load_file(find_weights(PRESETS["deep"].weights)), "set --sequence B --preset deep,weights=own"
    Path("own").mkdir()
    for scale in (1, 1, 2):
        save_file({name: tensor * scale for name, tensor in weights.items()}, "own/model.safetensors")
        evaluate(command)
    assert tracked_names == ["B", "B"]


def test_a_second_evaluation_into_a_locked_directory_is_refused(run, sequences, tracked_names):
    with open_store(Path("results"), []):
        status, _, error = run("eval set --preset mosse --no-report")
    assert (status, "another evaluation" in error, tracked_names) == (1, True, [])
    assert run("eval set --preset mosse --no-report")[0] == 0


@pytest.mark.parametrize(
    "truth_path", ["results/mosse/img.txt", "results/tables/ope-scores.csv", "results/report.html"]
)
def test_an_input_is_never_written(truth_path, run, clip):
    Path(truth_path).parent.mkdir(parents=True)
    np.savetxt(truth_path, clip, delimiter=",")
    before = Path(truth_path).read_bytes()
    status, _, error = run(f"eval images --truth {truth_path} --preset mosse")
    assert (status, "is an input" in error, Path(truth_path).read_bytes()) == (1, True, before)


def test_a_directory_of_other_files_is_not_used(run, sequences):
    shutil.copytree("set/A", "results/mosse")
    status, _, error = run("eval set --preset mosse")
    assert (status, "did not write" in error, read_tree("results/mosse")) == (1, True, read_tree("set/A"))


@pytest.mark.parametrize("name", ["report.html", "summary.json", "plots/ope-success.pdf"])
def test_a_full_disk_leaves_the_earlier_file(name, run, sequences, monkeypatch):
    path, real_open = Path("results", name), Path.open
    path.parent.mkdir(parents=True)
    before = b'{"format_version": 1, "trackers": {}}'
    path.write_bytes(before)
    signature = {".html": b"<!", ".json": b'{\n  "format_version', ".pdf": b"%PDF"}[path.suffix]

    def open_on_full_disk(self, mode="r", *arguments, **options):
        file = real_open(self, mode, *arguments, **options)
        if mode == "wb":
            real_write = file.write

            def write(data):
                if data.startswith(signature):
                    real_write(data[:9])
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                return real_write(data)

            file.write = write
        return file

    monkeypatch.setattr(Path, "open", open_on_full_disk)
    status, _, error = run("eval set --preset mosse")
    assert (status, "No space left" in error, path.read_bytes()) == (1, True, before)
    assert not list(Path("results").rglob("*.partial"))


def test_a_version_1_directory_opens_whole_and_survives_a_new_run(evaluate, sequences):
    """Release 0.3.0 wrote the fixture for these sequences, with `--preset mosse --starts 2 --protocol reset`."""
    shutil.unpack_archive(Path(__file__).with_name("results-v1.zip"), "results")
    files = read_tree("results/mosse")
    old = json.loads(Path("results/summary.json").read_text())["trackers"]["mosse"]
    rescored = evaluate("set --results results/mosse --starts 2 --protocol reset --eao 2-8", out="scores")["mosse"]
    for score in ("auc", "precision", "normalised_precision", "fps", "starts"):
        assert rescored[score] == pytest.approx(old[score])
    assert rescored["intervals"]["auc"] == pytest.approx(old["intervals"]["auc"])
    assert rescored["protocols"]["reset"]["eao"] == pytest.approx(old["protocols"]["reset"]["eao"])
    assert evaluate("set --preset mosse")["mosse@v1"] == old | {"directory": "mosse@v1"}
    assert read_tree("results/mosse@v1") == files
