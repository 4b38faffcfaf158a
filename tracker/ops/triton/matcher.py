"""The matcher's network, its votes and its templates."""

import triton
import triton.language as tl
from torch import Tensor

from tracker.ops import constants, tables
from tracker.ops.backend import Layers
from tracker.ops.signals import create_foreground_indices, get_constant
from tracker.ops.state import MatcherState
from tracker.ops.tables import Batch
from tracker.ops.triton.common import (
    ROW_WORDS,
    clamp,
    count_blocks,
    get_item,
    get_row_field,
    is_skipped,
    kernel,
    launch,
    load_matrix,
    multiply,
    pad_size,
    store_matrix,
)
from tracker.ops.triton.convolution import convolve

MATCH = tl.constexpr(tables.MATCH)
OFFSET, FRACTION, MATCH_RATE, ANCHOR_RATE = map(
    get_row_field, ("offset", "template_fraction", "match_rate", "anchor_rate")
)
DELTA, MASS, LOG_ERROR, ABSENCE = (get_row_field(f"match_{name}") for name in ("delta", "mass", "log_error", "absence"))
REGION_SIZE, STEM_STRIDE, STEM_GRID = map(
    tl.constexpr, (constants.REGION_SIZE, constants.STEM_STRIDE, constants.REGION_SIZE // constants.STEM_STRIDE)
)
GRID, VOTE_GRID, TEMPLATE_GRID, GRID_ORIGIN = map(
    tl.constexpr, (constants.EMBEDDING_GRID, constants.VOTE_GRID, constants.TEMPLATE_GRID, constants.GRID_ORIGIN)
)
REGION_EPSILON, EMBEDDING_EPSILON, MIN_MASS = map(
    tl.constexpr, (constants.REGION_EPSILON, constants.EMBEDDING_EPSILON, constants.MIN_VOTE_MASS)
)
VOTE_COUNT, VOTE_SIZE, PLATEAU, RADIUS = map(
    tl.constexpr, (constants.VOTE_GRID**2, constants.VOTE_SIZE, constants.VOTE_PLATEAU, constants.VOTE_RADIUS)
)
# The number of pixels, or of points along an axis, in one program.
_BLOCK = 32


def embed_regions(batch: Batch, regions: Tensor, foreground: Tensor | None, zoom: float, layers: Layers) -> Tensor:
    count, (weight, bias), size = len(regions), layers[0], 0 if foreground is None else foreground.shape[1]
    cell_count, statistics = STEM_GRID.value**2, regions.new_empty(count, 2)
    launch(_compute_statistics, (count,), batch, regions, statistics, num_warps=8)
    indices = get_constant(regions.device, create_foreground_indices, size, zoom)
    values = regions.new_empty(count, cell_count, len(bias))
    tensors = regions, statistics, statistics if foreground is None else foreground, indices, weight, bias, values
    launch(_apply_stem, (count, cell_count // _BLOCK), batch, *tensors, SIZE=size, OUTPUTS=len(bias), BLOCK=_BLOCK)
    for layer, stride in zip(layers[1:], constants.BACKBONE_STRIDES, strict=True):
        values = convolve(batch, tables.MATCH, values, layer, 3, stride, 1, has_relu=layer is not layers[-1])
    return values


@kernel
def _compute_statistics(rows, regions, statistics):
    """Each region's mean, and the gain that standardizes it."""
    COUNT: tl.constexpr = 3 * REGION_SIZE * REGION_SIZE
    item = get_item()
    if is_skipped(rows + item * ROW_WORDS, MATCH):
        return
    # Subtracting one of the pixels keeps the variance of a flat region exact.
    pivot, sums, squares = tl.load(regions + item * COUNT), tl.zeros([4096], tl.float32), tl.zeros([4096], tl.float32)
    for first in range(0, COUNT, 4096):
        values = tl.load(regions + item * COUNT + first + tl.arange(0, 4096)) - pivot
        sums, squares = sums + values, squares + values * values
    mean = tl.sum(sums) / COUNT
    tl.store(statistics + 2 * item, pivot + mean)
    tl.store(statistics + 2 * item + 1, 1 / tl.sqrt(tl.sum(squares) / COUNT - mean * mean + REGION_EPSILON))


@kernel
def _apply_stem(
    rows, regions, statistics, foreground, indices, weight, bias, out,
    SIZE: tl.constexpr, OUTPUTS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    DEPTH: tl.constexpr = 3 * STEM_STRIDE * STEM_STRIDE
    item = get_item()
    if is_skipped(rows + item * ROW_WORDS, MATCH):
        return
    cell, k, channel = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, 64), tl.arange(0, OUTPUTS)
    corners = (cell // STEM_GRID * REGION_SIZE + cell % STEM_GRID) * STEM_STRIDE
    taps = (k % 3 * REGION_SIZE + k // (3 * STEM_STRIDE)) * REGION_SIZE + k // 3 % STEM_STRIDE
    pointers = regions + item * 3 * REGION_SIZE * REGION_SIZE + corners[:, None] + taps[None, :]
    pixels = tl.load(pointers, k[None, :] < DEPTH, 0.0)
    pixels = (pixels - tl.load(statistics + 2 * item)) * tl.load(statistics + 2 * item + 1)
    y, x = tl.load(indices + cell // STEM_GRID), tl.load(indices + cell % STEM_GRID)
    attention = tl.load(foreground + (item * SIZE + y) * SIZE + x, (y >= 0) & (x >= 0), 0.5)
    inputs = tl.where(k[None, :] < DEPTH, pixels, attention[:, None])
    total = multiply(inputs, load_matrix(weight, k, channel, DEPTH + 1, OUTPUTS)) + tl.load(bias + channel)[None, :]
    COUNT: tl.constexpr = STEM_GRID * STEM_GRID
    store_matrix(out + item * COUNT * OUTPUTS, tl.maximum(total, 0.0), cell, channel, COUNT, OUTPUTS)


def predict_votes(batch: Batch, state: MatcherState, embeddings: Tensor, zoom: float, layers: Layers) -> Tensor:
    count, pixel_count, width = embeddings.shape
    values = embeddings.new_empty(count, pixel_count, width + 2 * constants.TEMPLATE_GRID**2 + 1)
    sizes = {"WIDTH": width, "WIDTH_BLOCK": pad_size(width), "BLOCK": _BLOCK}
    launch(_compare_embeddings, (count, pixel_count // _BLOCK), batch, embeddings, state.templates, values, **sizes)
    for layer, stride in zip(layers[:-1], constants.HEAD_STRIDES, strict=True):
        values = convolve(batch, tables.MATCH, values, layer, 3, stride, 1)
    votes = values.new_empty(count, constants.VOTE_GRID**2, constants.VOTE_SIZE)
    launch(_decode_votes, (count,), batch, values, *layers[-1], votes, float(zoom), WIDTH=values.shape[2])
    return votes


@triton.jit
def _normalize_embeddings(values):
    return values / tl.sqrt(tl.sum(values * values, 1) + EMBEDDING_EPSILON)[:, None]


@kernel
def _compare_embeddings(
    rows, embeddings, templates, out, WIDTH: tl.constexpr, WIDTH_BLOCK: tl.constexpr, BLOCK: tl.constexpr
):
    COUNT: tl.constexpr = 2 * TEMPLATE_GRID * TEMPLATE_GRID
    item = get_item()
    row = rows + item * ROW_WORDS
    if is_skipped(row, MATCH):
        return
    pixel, channel, point = (
        tl.program_id(1) * BLOCK + tl.arange(0, BLOCK),
        tl.arange(0, WIDTH_BLOCK),
        tl.arange(0, COUNT),
    )
    values = load_matrix(embeddings + item * GRID * GRID * WIDTH, pixel, channel, GRID * GRID, WIDTH)
    own_templates = load_matrix(templates + item * COUNT * WIDTH, point, channel, COUNT, WIDTH)
    starts = out + (item * GRID * GRID + pixel) * (WIDTH + COUNT + 1)
    tl.store(starts[:, None] + channel[None, :], tl.maximum(values, 0.0), channel[None, :] < WIDTH)
    tl.store(starts[:, None] + WIDTH + point[None, :], multiply(_normalize_embeddings(values), tl.trans(own_templates)))
    tl.store(starts + WIDTH + COUNT, tl.log(tl.load(row + FRACTION) / tl.load(row + FRACTION + 1)))


@kernel
def _decode_votes(rows, values, weight, bias, votes, zoom, WIDTH: tl.constexpr):
    item = get_item()
    if is_skipped(rows + item * ROW_WORDS, MATCH):
        return
    cell, k, column = tl.arange(0, VOTE_COUNT), tl.arange(0, WIDTH), tl.arange(0, 16)
    inputs = load_matrix(values + item * VOTE_COUNT * WIDTH, cell, k, VOTE_COUNT, WIDTH)
    outputs = multiply(inputs, load_matrix(weight, k, column, WIDTH, VOTE_SIZE))
    outputs += tl.load(bias + column, column < VOTE_SIZE, 0.0)[None, :]
    logits = tl.sum(tl.where(column[None, :] == 0, outputs, 0.0), 1)
    highest = tl.maximum(tl.max(logits), 0.0)
    odds = tl.exp(logits - highest)
    steps = tl.where(column[None, :] == 1, cell[:, None] % VOTE_GRID, cell[:, None] // VOTE_GRID)
    outputs = tl.where(column[None, :] < 3, ((steps + outputs) / VOTE_GRID + GRID_ORIGIN) * zoom, outputs)
    outputs = tl.where(column[None, :] == 0, (odds / (tl.sum(odds) + tl.exp(-highest)))[:, None], outputs)
    store_matrix(votes + item * VOTE_COUNT * VOTE_SIZE, outputs, cell, column, VOTE_COUNT, VOTE_SIZE)


@triton.jit
def _compute_support(distances):
    """`distances` are in box sizes."""
    return clamp((RADIUS - tl.abs(distances)) / (RADIUS - PLATEAU), 0.0, 1.0)


def add_votes(batch: Batch, responses: Tensor, votes: Tensor, template_peaks: Tensor, weight: float) -> None:
    count, size, _ = responses.shape
    grid = count, count_blocks(size, _BLOCK), count_blocks(size, _BLOCK)
    launch(_add_votes, grid, batch, responses, votes, template_peaks, float(weight), SIZE=size, BLOCK=_BLOCK)


@kernel
def _add_votes(rows, responses, votes, template_peaks, weight, SIZE: tl.constexpr, BLOCK: tl.constexpr):
    item = get_item()
    row = rows + item * ROW_WORDS
    if is_skipped(row, MATCH):
        return
    y, x = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK), tl.program_id(2) * BLOCK + tl.arange(0, BLOCK)
    own, response = votes + (item * VOTE_COUNT + tl.arange(0, VOTE_COUNT)) * VOTE_SIZE, responses + item * SIZE * SIZE
    along_x = _compute_support((tl.load(own + 1)[:, None] - (x[None, :] - SIZE // 2) / SIZE) / tl.load(row + FRACTION))
    along_y = _compute_support(
        (tl.load(own + 2)[None, :] - (y[:, None] - SIZE // 2) / SIZE) / tl.load(row + FRACTION + 1)
    )
    support = multiply(along_y, along_x * tl.load(own)[:, None]) * (weight * tl.load(template_peaks + 4 * item + 2))
    store_matrix(response, load_matrix(response, y, x, SIZE, SIZE) + support, y, x, SIZE, SIZE)


def record_votes(batch: Batch, votes: Tensor) -> None:
    launch(_record_votes, (len(votes),), batch, votes)


@kernel
def _record_votes(rows, votes):
    item = get_item()
    row = rows + item * ROW_WORDS
    if is_skipped(row, MATCH):
        return
    own = votes + (item * VOTE_COUNT + tl.arange(0, VOTE_COUNT)) * VOTE_SIZE
    x = (tl.load(own + 1) - tl.load(row + OFFSET)) / tl.load(row + FRACTION)
    y = (tl.load(own + 2) - tl.load(row + OFFSET + 1)) / tl.load(row + FRACTION + 1)
    weights = tl.load(own) * _compute_support(x) * _compute_support(y)
    mass = tl.sum(weights)
    weights /= mass + MIN_MASS
    tl.store(row + DELTA, tl.sum(weights * x))
    tl.store(row + DELTA + 1, tl.sum(weights * y))
    for axis in tl.static_range(2):
        tl.store(row + DELTA + 2 + axis, tl.sum(weights * tl.load(own + 3 + axis)))
    tl.store(row + LOG_ERROR, tl.sum(weights * tl.load(own + 5)))
    tl.store(row + MASS, mass)
    tl.store(row + ABSENCE, 1 - tl.sum(tl.load(own)))


def update_embeddings(batch: Batch, state: MatcherState, embeddings: Tensor, zoom: float) -> None:
    count, _, width = embeddings.shape
    arguments = state.templates, embeddings, float(zoom)
    launch(_update_embeddings, (count,), batch, *arguments, WIDTH=width, WIDTH_BLOCK=pad_size(width))


@triton.jit
def _locate_samples(row, axis, steps, zoom):
    """Along one axis: the embedding before each of a template's points, and the weight of the next one."""
    position = tl.load(row + OFFSET + axis) + tl.load(row + FRACTION + axis) * ((steps + 0.5) / TEMPLATE_GRID - 0.5)
    point = (position / zoom - GRID_ORIGIN) * GRID
    before = clamp(point.to(tl.int32), 0, GRID - 2)
    return before, clamp(point - before, 0.0, 1.0)


@kernel
def _update_embeddings(rows, templates, embeddings, zoom, WIDTH: tl.constexpr, WIDTH_BLOCK: tl.constexpr):
    COUNT: tl.constexpr = TEMPLATE_GRID * TEMPLATE_GRID
    item = get_item()
    row = rows + item * ROW_WORDS
    if is_skipped(row, MATCH):
        return
    point, channel = tl.arange(0, COUNT), tl.arange(0, WIDTH_BLOCK)
    left, x_weight = _locate_samples(row, 0, point % TEMPLATE_GRID, zoom)
    top, y_weight = _locate_samples(row, 1, point // TEMPLATE_GRID, zoom)
    samples = tl.zeros([COUNT, WIDTH_BLOCK], tl.float32)
    for corner in tl.static_range(4):
        pixel = (top + corner // 2) * GRID + left + corner % 2
        weight = (x_weight if corner % 2 else 1 - x_weight) * (y_weight if corner // 2 else 1 - y_weight)
        values = load_matrix(embeddings + item * GRID * GRID * WIDTH, pixel, channel, GRID * GRID, WIDTH)
        samples += weight[:, None] * _normalize_embeddings(values)
    for age in tl.static_range(2):
        template = templates + (2 * item + age) * COUNT * WIDTH
        values = load_matrix(template, point, channel, COUNT, WIDTH)
        values += age * tl.load(row + MATCH_RATE) * (samples - values)
        store_matrix(template, values + tl.load(row + ANCHOR_RATE) * (samples - values), point, channel, COUNT, WIDTH)
