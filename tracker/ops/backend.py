"""The operations that a backend provides. `tracker.ops.reference` is their specification.

An operation skips each row that lacks its task: the row's state is unchanged, and its outputs are undefined. A tensor
may have M = B * S items, S consecutive ones for each of the B rows. Tensors are contiguous, and float32 or complex64
unless stated. C is the number of channels, N the grid size, H = N / 2 + 1, U the size of a response, and P the number
of cells or pixels.
"""

from typing import Protocol

from torch import Tensor

from tracker.ops.state import AppearanceState, BacfState, MatcherState, MosseState, RefinerState, ScaleState, TreeState
from tracker.ops.tables import Batch

# The weight (inputs, outputs) and bias of each layer. A convolution's inputs are ordered by row, column and channel.
type Layers = list[tuple[Tensor, Tensor]]
# The x and y factors (S, 2) that scale a box.
type Factors = tuple[tuple[float, float], ...]


class Backend(Protocol):
    # Whether `Batch.frames` holds memory addresses. If not, it indexes `Batch.pixels`.
    READS_ADDRESSES: bool

    def sample_patches(
        self, batch: Batch, task: int, field: str, size: int, factors: Factors = ((1.0, 1.0),), gray: bool = False
    ) -> Tensor:
        """Resample the box in the row's `field`, times each factor, bilinearly with a replicated border.

        `background_box` is a fraction of the frame's size, and is read from the overview.

        Returns:
            (M, 3, size, size) BGR intensities in [0, 1], or one channel if `gray`.
        """

    def compute_features(
        self, batch: Batch, task: int, patches: Tensor, projections: Tensor | None, color: bool
    ) -> tuple[Tensor, Tensor]:
        """Compute fHOG of `patches` (M, 1 or 3, 4N, 4N), times `projections` (B, C, 31).

        Returns:
            The features (M, C, N, N), with three standardized Lab channels appended if `color`.
            The tree's samples, uint8 (M, 7, P), which are undefined without `color`.
        """

    def normalize_intensity(self, batch: Batch, task: int, patches: Tensor) -> Tensor:
        """Return the log of `patches` (M, 1, N, N), with zero mean and unit variance. It may overwrite `patches`."""

    def evaluate_trees(self, batch: Batch, task: int, trees: TreeState, samples: Tensor, foreground: Tensor) -> Tensor:
        """Write the `foreground` probability (M, N, N) of `samples` (M, F, P). Return their leaves, uint8 (M, P)."""

    def update_trees(
        self,
        batch: Batch,
        trees: TreeState,
        samples: Tensor,
        leaves: Tensor,
        foreground: Tensor,
        ambiguity: float,
        rate: float,
    ) -> None:
        """TREE: replace the oldest member, labelling cells by a box at `offset`. Blend in `foreground` at `rate`.

        A leaf grows a subtree if its weight is within `ambiguity` of 0.5.
        """

    def compute_spectra(self, batch: Batch, task: int, planes: Tensor, window: Tensor | None) -> Tensor:
        """Return the half spectra (M, C, N, H) of `planes` (M, C, N, N) times `window` (N, N). N is even."""

    def compute_responses(self, batch: Batch, task: int, spectra: Tensor, filters: Tensor | None, size: int) -> Tensor:
        """Sum `spectra` (M, C, N, H) times `filters` (B or M, C, N, H) over channels, and invert to (M, size, size)."""

    def weight_responses(
        self, batch: Batch, task: int, responses: Tensor, foreground: Tensor, box_filters: Tensor, strength: float
    ) -> None:
        """Multiply `responses` (B, U, U) by lerp(1, the mean `foreground` (B, N, N) in a box there, `strength`).

        `box_filters` (B, 2, U, N) take that mean along x and along y.
        """

    def find_peaks(self, batch: Batch, task: int, responses: Tensor, radius: int, peaks: Tensor) -> None:
        """Write the maximum of each periodic response (M, U, U) to `peaks` (M, 4), which `split_peaks` reads.

        The sidelobe is every point more than `radius` rows or columns from the maximum.
        """

    def record_peaks(
        self,
        batch: Batch,
        peaks: Tensor,
        template_peaks: Tensor | None,
        responses: Tensor,
        saved_responses: Tensor,
        dead_zone: float,
        separation: float,
    ) -> None:
        """LOCATE: write the row's fields from `offset` to `secondary_peak`, and copy `responses` to `saved_responses`.

        The offset is that of `peaks` less that of `template_peaks`, with each component up to `dead_zone` set to 0.
        The secondary peak lies more than `separation` tracked sizes away. It is undefined if `separation` is 0.
        """

    def locate_mosse(
        self, batch: Batch, filters: Tensor, window: Tensor, radius: int, saved_responses: Tensor, separation: float
    ) -> Tensor:
        """LOCATE: all of MOSSE's Measure, from `sample_patches` to `record_peaks`. Returns the spectra (B, 1, N, H).

        They are valid until the next call with these `filters`. This is one operation because on the CPU the separate
        calls would cost more than their arithmetic.
        """

    def update_templates(self, batch: Batch, templates: Tensor, spectra: Tensor, rate: float) -> None:
        """LEARN: shift `spectra` (B, C, N, H) by `offset`, and blend them in at `rate` times `update_weight`."""

    def update_mosse(self, batch: Batch, state: MosseState, spectra: Tensor, label: Tensor, rate: float) -> None:
        """LEARN: as `update_templates`, for MOSSE's numerator and energy. `label` (N, H) is real."""

    def solve_filters(
        self,
        batch: Batch,
        state: BacfState,
        foreground: Tensor | None,
        strength: float,
        label: Tensor,
        penalties: tuple[float, ...],
    ) -> None:
        """SOLVE: run one ADMM iteration from zero for each of at least two `penalties`, and write `state.filter`.

        The mask is multiplied by lerp(1, `foreground` (B, N, N), `strength`). `label` (N, H) peaks at the origin.
        """

    def measure_scale(self, batch: Batch, state: ScaleState, features: Tensor, log_range: float) -> Tensor:
        """SCALE: correlate a pyramid's `features` (B, S, D), which spans `log_range`, with the scale filter.

        Writes `scale_offset`, and multiplies `growth` and the size of `target_box`. Returns spectra (B, 2, F, D).
        """

    def update_scale(self, batch: Batch, state: ScaleState, spectra: Tensor) -> None:
        """SCALE: blend in `spectra` at `scale_rate`, with the label at `scale_offset`."""

    def encode_crops(self, batch: Batch, state: RefinerState, crops: Tensor) -> tuple[Tensor, Tensor]:
        """REFINE: compare `crops` (B, 3, CROP_SIZE, CROP_SIZE) about `target_box` with `state`, at half their size.

        Returns:
            The maps (B, MAP_COUNT, P):
                0-2    opponent colors, relative to the box's mean and contrast
                3, 4   the recent fine color score, and the difference from the recent crops
                5-8    the other three color scores, and the difference from the first crop
                9      whether the pixel is outside the frame
                10-14  the recent crops' brightness, score and difference, and the first crop's brightness and score
                15-18  the flow along x and y from the recent crops and from the first crop
                19     the gradient magnitude
            Each pixel's fine and coarse histogram bins, int16 (B, 2, P).
        """

    def predict_deltas(self, batch: Batch, maps: Tensor, layers: Layers) -> None:
        """REFINE: run the refiner's network on `maps`, and write `box_delta`, `refiner_features` and `log_chroma`."""

    def update_reference_maps(self, batch: Batch, state: RefinerState, maps: Tensor) -> None:
        """REFINE: blend in `maps` at `reference_rate`, and then at `anchor_rate`."""

    def measure_rotation(self, batch: Batch, state: RefinerState, maps: Tensor) -> None:
        """REFINE: correlate rings of the colors in `maps` with `state.rings`. Write `rotation` and its correlation."""

    def update_rings(self, batch: Batch, state: RefinerState, maps: Tensor) -> None:
        """REFINE: blend in the rings of `maps` that start at `angle`, at `ring_rate`."""

    def update_histograms(self, batch: Batch, state: RefinerState, bins: Tensor) -> None:
        """COLORS: blend in the histograms of `bins` at `color_rate`, and recompute the recent color scores."""

    def score_colors(self, batch: Batch, state: RefinerState, patches: Tensor) -> Tensor:
        """LOCATE: return the color score (B, 1, N, N) of `patches` (B, 3, 2N, 2N)."""

    def embed_regions(
        self, batch: Batch, regions: Tensor, foreground: Tensor | None, zoom: float, layers: Layers
    ) -> Tensor:
        """MATCH: run the matcher's backbone on `regions` (B, 3, REGION_SIZE, REGION_SIZE). Return (B, P, E).

        A region is `zoom` search boxes wide. Its cells also take the nearest value of `foreground` (B, N, N), which
        covers one search box, or 0.5 where there is none.
        """

    def predict_votes(
        self, batch: Batch, state: MatcherState, embeddings: Tensor, zoom: float, layers: Layers
    ) -> Tensor:
        """MATCH: compare `embeddings` with the templates, and run the matcher's head. Return (B, P, VOTE_SIZE).

        The probabilities and that of absence sum to 1. Offsets are fractions of the search box, from its center.
        """

    def add_votes(self, batch: Batch, responses: Tensor, votes: Tensor, template_peaks: Tensor, weight: float) -> None:
        """MATCH: add each point's support from `votes`, times `weight` and the template's peak, to `responses`."""

    def record_votes(self, batch: Batch, votes: Tensor) -> None:
        """MATCH: write the row's fields from `match_delta` to `match_absence`, from the votes that support `offset`."""

    def update_embeddings(self, batch: Batch, state: MatcherState, embeddings: Tensor, zoom: float) -> None:
        """MATCH: blend in the `embeddings` of the box at `offset`, at `match_rate` and then at `anchor_rate`."""

    def store_appearance(
        self, batch: Batch, state: AppearanceState, crops: Tensor, distractors: Tensor, background: Tensor
    ) -> None:
        """STORE: put the middle of `crops`, and `distractors`, in `sample_slot`; `background` in `background_tile`."""


def split_peaks(peaks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return views of `peaks` (M, 4).

    Returns:
        The x, y offset (M, 2) from point U // 2, as a fraction of U, refined by a parabola along each axis.
        The height (M,) of those parabolas.
        The peak-to-sidelobe ratio (M,).
    """
    return peaks[:, :2], peaks[:, 2], peaks[:, 3]
