"""The official protocols, and which of them a benchmark uses."""

from tracker.evaluation.datasets import catalog
from tracker.evaluation.datasets.sequence import Benchmark
from tracker.evaluation.protocols import vot
from tracker.evaluation.protocols.base import Protocol
from tracker.evaluation.protocols.davis import DAVIS
from tracker.evaluation.protocols.got10k import GOT10K
from tracker.evaluation.protocols.longterm import LONGTERM
from tracker.evaluation.protocols.otb import OPE, SRE, TRE
from tracker.evaluation.protocols.vots import VOTS

_BURN_IN, _ANCHOR_BURN_IN = 10, 1
_DEFAULT_YEAR = 2018


def create_protocols(
    benchmark: Benchmark, eao_range: tuple[int, int] | None = None, burn_in: int | None = None
) -> dict[str, Protocol]:
    """Return all protocols by name. `eao_range` and `burn_in` default to the challenge's."""
    reset_range = catalog.VOT_RESET_LENGTHS.get(benchmark.year or 0, catalog.VOT_RESET_LENGTHS[_DEFAULT_YEAR])
    default_burn_in = _ANCHOR_BURN_IN if _has_anchors(benchmark) else _BURN_IN
    short_term = (
        vot.create_reset_protocol(*eao_range or reset_range, _BURN_IN if burn_in is None else burn_in),
        vot.create_anchor_protocol(*eao_range or catalog.VOT_ANCHOR_LENGTHS),
        vot.create_unsupervised_protocol(default_burn_in if burn_in is None else burn_in),
    )
    return {protocol.name: protocol for protocol in (OPE, TRE, SRE, *short_term, LONGTERM, VOTS, GOT10K, DAVIS)}


def list_official_protocols(benchmark: Benchmark) -> list[str]:
    """Return the protocols that a benchmark's own toolkit would run, besides OPE."""
    if benchmark.layouts == ["GOT-10k"]:
        return ["got10k"]
    if all(sequence.masks is not None for sequence in benchmark.sequences):
        return ["davis"]
    if _has_anchors(benchmark):
        return ["anchor", "unsupervised"]
    if "VOTS" in benchmark.layouts:
        return ["vots"]
    if benchmark.is_long_term:
        return ["longterm"]
    return ["reset", "unsupervised"] if benchmark.layouts == ["VOT"] else []


def _has_anchors(benchmark: Benchmark) -> bool:
    return any(sequence.anchors is not None for sequence in benchmark.sequences)
