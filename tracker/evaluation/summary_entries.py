"""A tracker's entry in `summary.json`."""

from typing import Any

from tracker.evaluation.hashing import hash_bytes, hash_values
from tracker.evaluation.intervals import Estimate
from tracker.evaluation.leaderboard import Leaderboard
from tracker.evaluation.protocols.otb import OPE
from tracker.evaluation.scoring import ProtocolScores, compare_scores
from tracker.evaluation.store.summary import Entry
from tracker.evaluation.tracker_results import TrackerResults


def create_entries(leaderboard: Leaderboard) -> dict[str, Entry]:
    benchmark = leaderboard.benchmark
    labels = sorted((s.name, hash_bytes(s.truth.boxes.tobytes()), s.first_frame) for s in benchmark.sequences)
    # A protocol's parameters are its numeric fields.
    protocols = sorted(
        (p.name, [value for value in vars(p).values() if isinstance(value, int)]) for p in leaderboard.protocols
    )
    evaluation_hash = hash_values(str(benchmark.root), labels, protocols)
    return {tracker.name: _create_entry(leaderboard, tracker, evaluation_hash) for tracker in leaderboard.trackers}


def _create_entry(leaderboard: Leaderboard, tracker: TrackerResults, evaluation_hash: str) -> Entry:
    """OPE's block is at the top level, with the other protocols' blocks inside it."""
    blocks = {name: _create_block(leaderboard, scores) for name, scores in tracker.scores.items()}
    one_pass, benchmark = tracker.scores.get(OPE.name), leaderboard.benchmark
    return {
        **dict.fromkeys(OPE.labels),
        "fps": one_pass.get_fps() if one_pass else None,
        "key": hash_values(tracker.source_id, tracker.details["starts"], evaluation_hash),
        **tracker.details,
        "benchmark": {"name": benchmark.name, "root": str(benchmark.root), "sequences": benchmark.sequence_count},
        **blocks.pop(OPE.name, {}),
        "protocols": blocks,
    }


def _create_block(leaderboard: Leaderboard, scores: ProtocolScores) -> dict[str, Any]:
    protocol = scores.protocol
    values = _convert_estimates({score: scores.get_estimate(score) for score in protocol.labels})
    if scores.errors:
        values = dict.fromkeys(protocol.labels) | {"partial": values}
    versus = {}
    for name, other in leaderboard.rank_trackers(protocol).items():
        if other is not scores and (difference := compare_scores(scores, other)):
            across = {"auc_across_sequences": difference.across_sequences} if difference.across_sequences else {}
            versus[name] = _convert_estimates(difference.scores | across)
    return {
        "protocol": protocol.title,
        **values,
        "complete": not scores.errors,
        "failed": scores.errors,
        "notes": scores.notes,
        "versus": versus,
        "subsets": scores.subsets,
        "attributes": scores.attributes,
        "sequences": {name: own | {"fps": scores.get_fps(name)} for name, own in scores.sequences.items()},
    }


def _convert_estimates(estimates: dict[str, Estimate]) -> dict[str, Any]:
    intervals = {score: estimate.interval for score, estimate in estimates.items() if estimate.interval}
    return {**{score: estimate.value for score, estimate in estimates.items()}, "intervals": intervals}
