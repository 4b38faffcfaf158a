"""Generated scenes for training: textured layers that move, deform, cover each other and change their light.

Each scene has its target at the origin, about one unit wide, and everything else moves about it. A view of any box is
rendered directly, so no whole frame is ever drawn.
"""

import cv2
import numba
import numpy as np
from skimage import data
from sklearn.datasets import load_sample_images

from tracker.result import Array

# Layers, from front to back. The body moves with the target but is no part of it, as a neck is no part of a face.
_COVER, _TARGET, _BODY, _TWIN, _CLUTTER, _GROUND = (
    slice(0, 1),
    slice(1, 7),
    slice(7, 9),
    slice(9, 15),
    slice(15, 21),
    21,
)
_LAYERS = 22
_TEXTURE, _MASK, _RIM = 128, 64, 16
_PHOTOS = "astronaut brick camera chelsea coffee coins grass gravel immunohistochemistry moon rocket text"


class TextureLibrary:
    """`textures` (T, 128, 128, 3) about zero, `masks` (M, 64, 64), and each mask's extreme points `rims` (M, 16, 2)."""

    def __init__(self, random: np.random.Generator) -> None:
        photos = [getattr(data, name)() for name in _PHOTOS.split()]
        photos += [data.stereo_motorcycle()[0], *load_sample_images().images] * 2
        textures = [_piece(photos[index % len(photos)], random) for index in range(320)]
        textures += [_leaves(random) for _ in range(128)]
        self.textures = np.stack([(t - t.mean((0, 1))) / (t.std() + 20) for t in textures]).astype(np.float32)
        self.masks = np.stack([_mask(random) for _ in range(256)])
        angles = np.arange(_RIM) * 2 * np.pi / _RIM
        directions = np.stack([np.cos(angles), np.sin(angles)])
        points = [(np.argwhere(mask)[:, ::-1] + 0.5) / _MASK - 0.5 for mask in self.masks]
        self.rims = np.stack([inside[(inside @ directions).argmax(0)] for inside in points])


def _piece(photo: Array, random: np.random.Generator) -> Array:
    side = int(min(photo.shape[:2]) * random.uniform(0.3, 1))
    top, left = (random.integers(0, length - side + 1) for length in photo.shape[:2])
    piece = cv2.resize(photo[top : top + side, left : left + side], (_TEXTURE,) * 2, interpolation=cv2.INTER_AREA)
    return np.broadcast_to(np.atleast_3d(piece), (_TEXTURE, _TEXTURE, 3)).astype(np.float32)


def _leaves(random: np.random.Generator) -> Array:
    """Overlapping discs, bars and lines of all sizes, which have a photograph's statistics."""
    picture = np.zeros((_TEXTURE, _TEXTURE, 3), np.uint8)
    palette = (
        128 + random.normal(0, 50, (random.integers(2, 12), 1)) + random.normal(0, random.uniform(0, 40), (12, 3))[:1]
    )
    palette = (palette + random.normal(0, random.uniform(0, 35), palette.shape)).clip(0, 255)
    picture[:] = palette[0]
    for size in np.sort(3 / random.uniform(0.04, 1, random.integers(10, 250)))[::-1]:
        colour, at = palette[random.integers(len(palette))].tolist(), random.integers(0, _TEXTURE, 2)
        far = (at + random.normal(0, size, 2)).astype(int)
        if (kind := random.integers(3)) == 0:
            cv2.circle(picture, at.tolist(), int(size / 2), colour, cv2.FILLED)
        elif kind == 1:
            cv2.rectangle(picture, at.tolist(), far.tolist(), colour, cv2.FILLED)
        else:
            cv2.line(picture, at.tolist(), (4 * far - 3 * at).tolist(), colour, int(random.integers(1, 4)))
    return cv2.GaussianBlur(picture, (0, 0), random.uniform(0.5, 2)).astype(np.float32)


def _mask(random: np.random.Generator) -> Array:
    """An ellipse, a rounded box, a blob or a ring."""
    x, y = np.meshgrid(*[np.linspace(-1, 1, _MASK)] * 2)
    power, angle = random.choice([1.3, 2, 2, 2, 3, 5, 20]), np.arctan2(y, x)
    ripple = random.choice([0, 0.06, 0.15])
    edge = 1 + sum(random.normal(0, ripple) * np.cos(k * angle + random.uniform(0, 7)) for k in range(2, 6))
    radius = (abs(x) ** power + abs(y) ** power) ** (1 / power) * np.max(edge) / np.maximum(edge, 0.2)
    return (radius <= 1) & (radius >= (0.5 if random.random() < 0.04 else 0))


class Scenes:
    """`count` independent scenes. `advance` moves each on by some frames' worth of change."""

    def __init__(self, stock: TextureLibrary, count: int, random: np.random.Generator) -> None:
        self._stock, self._random, self.count = stock, random, count
        shape = count, _LAYERS
        self._mask, self._texture = (
            random.integers(0, len(stock.masks), shape),
            random.integers(0, len(stock.textures), shape),
        )
        self._present = np.ones(shape, bool)
        self._centre, self._log_size = np.zeros((*shape, 2)), np.zeros((*shape, 2))
        self._angle, self._slide = random.uniform(0, 7, shape), random.uniform(0, 2 * _TEXTURE, (*shape, 2))
        self._lay_out()
        self._paint()
        # The whole target's turn and stretch.
        self._pose = np.concatenate([self._normal(0.5, 1) * self._chance(0.4, 1), self._normal(0.3, 2)], 1)
        lively = self._spread(0.15, 1.3)
        self._rates = np.stack([lively * self._chance(p) * self._spread(0.4, 1.5) for p in (0.55, 0.7, 0.55, 0.6)], 1)
        self._rates[:, :3] *= np.where(self._chance(0.25, 1), 0.15, 1)
        self._pose_speed, self._part_speed = self._normal(1, 3), self._normal(1, 6, 5)
        self._ground_speed = self._spread(0.01, 0.8)[:, None] * self._normal(1, 2) * self._chance(0.9, 1)
        self._twin_speed = self._normal(0.2, 2)
        self._light, self._flicker = np.zeros((count, 4)), self._spread(0.01, 0.25)[:, None] * [1, 0.15, 0.15, 0.4]
        self._blur, self._noise = self._spread(0.2, 2.0), self._spread(0.002, 0.025)
        self._grey = self._chance(0.18)
        # The frame's left, top, right and bottom edges.
        self._edges = np.where(self._chance(0.1, 4), random.uniform(0.3, 1.2, (count, 4)), 50.0)

    def _normal(self, deviation: float, *shape: int) -> Array:
        return self._random.normal(0, deviation, (self.count, *shape))

    def _chance(self, probability: float, *shape: int) -> Array:
        return self._random.random((self.count, *shape)) < probability

    def _spread(self, low: float, high: float, *shape: int) -> Array:
        return np.exp(self._random.uniform(np.log(low), np.log(high), (self.count, *shape)))

    def _lay_out(self) -> None:
        centre, size, present = self._centre, self._log_size, self._present
        # Markings lie in front of the trunk, and limbs behind it.
        centre[:, 1:3], size[:, 1:3] = self._normal(0.2, 2, 2), np.log(self._spread(0.25, 0.8, 2, 2))
        self._angle[:, 3] = 0
        centre[:, 4:7] = self._normal(0.35, 3, 2)
        size[:, 4:7] = np.log(np.stack([self._spread(0.5, 1.2, 3), self._spread(0.12, 0.5, 3)], 2))
        present[:, 1:3], present[:, 4:7] = self._chance(0.6, 2), self._chance(0.7, 3) & self._chance(0.55, 1)
        direction = self._random.uniform(0, 7, (self.count, 2))
        centre[:, _BODY] = np.stack([np.cos(direction), np.sin(direction)], 2) * self._spread(0.2, 1.2, 2, 1)
        size[:, _BODY], present[:, _BODY] = np.log(self._spread(0.4, 1.8, 2, 2)), self._chance(0.25, 2)
        for values in (centre, size, self._angle, self._mask, self._texture, present):
            values[:, _TWIN] = values[:, _TARGET]
        present[:, _TWIN] &= self._chance(0.35, 1)
        self._twin = self._normal(1.3, 2)
        centre[:, _CLUTTER], size[:, _CLUTTER] = self._normal(1.5, 6, 2), np.log(self._spread(0.15, 4, 6, 2))
        present[:, _CLUTTER] = self._random.random((self.count, 6)) < self._random.random((self.count, 1))
        centre[:, _COVER], size[:, _COVER] = self._normal(1, 1, 2), np.log(self._spread(0.2, 3, 1, 2))
        present[:, _COVER] = self._chance(0.5, 1)
        # Most covers are posts and edges that creep across the target, which keeps its whole box behind them.
        post = self._chance(0.65)
        size[post, 0] = np.log(np.stack([self._spread(0.12, 1.3), self._spread(2, 6)], 1))[post]
        self._angle[post, 0] = (self._normal(0.2) + self._chance(0.5) * np.pi / 2)[post]
        across = _turn(self._angle[:, 0])[..., 0] * np.where(self._chance(0.5, 1), 1, -1)
        centre[post, 0] = (across * (0.6 + np.exp(size[:, 0, :1]) / 2))[post]
        self._cover_speed = np.where(post[:, None], -across * self._spread(0.04, 0.2, 1), self._normal(0.25, 2))

    def _paint(self) -> None:
        shape = _LAYERS, 1
        tint = self._spread(0.015, 0.2, 1, 1) * self._spread(0.3, 2, *shape) * self._normal(1, _LAYERS, 3)
        base = self._random.uniform(0.2, 0.7, (self.count, 1, 1)) + self._normal(0.04, 1, 3)
        self._colour = base + self._spread(0.06, 0.3, 1, 1) * self._normal(1, *shape) + tint
        mix = np.eye(3) * self._normal(0.7, *shape, 1) + self._normal(0.15, _LAYERS, 3, 3)
        self._mix = (mix + (1 - mix.sum(3, keepdims=True)) / 3) * self._spread(0.04, 0.4, *shape, 1)
        self._grain = self._spread(12, 90, *shape) * self._spread(0.7, 1.4, _LAYERS, 2)
        self._grain[:, _GROUND] *= 0.6
        # Many targets are of one material, and many share it with their body.
        for layers, alike in ((_TARGET, self._chance(0.5, 6)), (_BODY, self._chance(0.4, 2))):
            for values in (self._colour, self._mix):
                values[:, layers][alike] = np.broadcast_to(values[:, 3:4], values[:, layers].shape)[alike]
        # Some targets are just a piece of something larger, with no outline of their own.
        piece = self._chance(0.22)
        self._present[piece, 7], self._present[piece, 4:7] = True, False
        self._centre[piece, 7], self._angle[piece, 7] = self._normal(0.3, 2)[piece], 0
        self._log_size[piece, 7] = np.log(self._spread(1.1, 3, 2))[piece]
        self._mix[piece, 3] *= 1.5
        for values in (self._colour, self._mix, self._grain, self._texture, self._slide):
            values[piece, 7] = values[piece, 3]
        self._slide[piece, 7] += (self._centre[:, 7] * self._grain[:, 7])[piece]
        self._mix[:, _TWIN], self._grain[:, _TWIN] = self._mix[:, _TARGET], self._grain[:, _TARGET]
        self._colour[:, _TWIN] = self._colour[:, _TARGET] + self._normal(1, 6, 3) * self._spread(0.04, 0.3, 1, 1)

    def advance(self, steps: Array | float = 1.0) -> None:
        """`steps` (count,) is how much each scene changes."""
        steps = np.broadcast_to(steps, self.count)[:, None]
        turn, stretch, bend, spin = (self._rates * steps).T[..., None]
        self._pose_speed = 0.7 * self._pose_speed + self._normal(0.7, 3)
        self._pose += self._pose_speed * np.concatenate([0.2 * turn, 0.12 * stretch, 0.12 * stretch], 1)
        self._pose[:, 1:] = self._pose[:, 1:].clip(-0.9, 0.9)
        self._part_speed = 0.5 * self._part_speed + self._normal(0.85, 6, 5)
        change = self._part_speed * bend[..., None] * np.array([0.4, 0.4, 0.2, 1, 1, 1])[:, None]
        self._centre[:, _TARGET] = (self._centre[:, _TARGET] + 0.1 * change[..., :2]).clip(-0.65, 0.65)
        self._log_size[:, _TARGET] = (self._log_size[:, _TARGET] + 0.12 * change[..., 2:4]).clip(-2.2, 0.4)
        self._angle[:, _TARGET] += 0.4 * change[..., 4]
        self._centre[:, _BODY] += self._normal(0.08, 2, 2) * (turn + bend)[..., None]
        # A texture that slides within its outline is what a turn out of the picture's plane looks like.
        self._slide[:, _TARGET] += (0.15 * spin * self._pose_speed[:, 1:])[:, None] * self._grain[:, _TARGET]
        self._colour[:, _TARGET] += (self._normal(0.03, 6, 1) + self._normal(0.008, 6, 3)) * spin[..., None]
        drift = self._ground_speed * (1 + self._normal(0.4, 2)) * steps
        self._centre[:, _GROUND] += drift
        self._centre[:, _CLUTTER] = (self._centre[:, _CLUTTER] + drift[:, None] + 3) % 6 - 3
        self._colour[:, _GROUND] += self._normal(0.08, 3) * np.abs(drift[:, :1]).clip(0, 0.5) + self._normal(
            0.1, 1
        ) * drift[:, 1:].clip(-1, 1)
        self._twin = (self._twin + self._twin_speed * steps + 2.5) % 5 - 2.5
        self._centre[:, 0] = (self._centre[:, 0] + self._cover_speed * steps + 2) % 4 - 2
        self._light = (self._light + self._normal(1, 4) * self._flicker * np.sqrt(steps)).clip(-0.8, 0.8)
        self._edges = (self._edges + self._normal(0.15, 4) * steps).clip(min=-0.1)

    def _placed(self) -> tuple[Array, Array]:
        """Each layer's matrix (count, L, 2, 2) and centre (count, L, 2) in the scene."""
        matrix, centre = _turn(self._angle) * np.exp(self._log_size)[:, :, None], self._centre.copy()
        pose = (_turn(self._pose[:, 0]) * np.exp(self._pose[:, None, 1:]))[:, None]
        moving = slice(_TARGET.start, _TWIN.stop)
        matrix[:, moving], centre[:, moving] = pose @ matrix[:, moving], (pose @ centre[:, moving, :, None])[..., 0]
        centre[:, _TWIN] += self._twin[:, None]
        return matrix, centre

    def frames(self) -> Array:
        """(count, 2, 2): where the frame begins and ends along x and y."""
        return np.stack([-self._edges[:, :2], self._edges[:, 2:] + 0.21], 2)

    def boxes(self) -> Array:
        """The centre and size (count, 4) of the target's part that is in the frame."""
        matrix, centre = self._placed()
        rims = self._stock.rims[self._mask[:, _TARGET]] @ matrix[:, _TARGET].swapaxes(2, 3) + centre[:, _TARGET, None]
        rims = np.where(self._present[:, _TARGET, None, None], rims, centre[:, 3, None, None])
        frames = self.frames()
        low, high = (end.clip(frames[..., 0], frames[..., 1]) for end in (rims.min((1, 2)), rims.max((1, 2))))
        return np.concatenate([(low + high) / 2, np.maximum(high - low, 0.1)], 1)

    def render(self, views: Array, size: int, hidden: Array | bool = False, clear: bool = False) -> tuple[Array, Array]:
        """BGR pictures (count, 3, size, size) of `views` (count, 4), and the share of each target that is uncovered.

        A target that is `hidden` (count,) is left out. A `clear` view has nothing in front of the target.
        """
        matrix, centre = self._placed()
        present = self._present.copy()
        present[:, _COVER] &= not clear
        present[:, _TARGET.start : _BODY.stop] &= ~np.broadcast_to(hidden, self.count)[:, None]
        gain = np.exp(self._light[:, :1] + self._light[:, 1:3] @ np.array([[1.0, 0, -1], [0, 1, -1]]))[:, None]
        colour, mix = self._colour * gain + 0.15 * self._light[:, 3:, None], self._mix * gain[..., None]
        grey = self._grey[:, None, None]
        colour = np.where(grey, colour.mean(2, keepdims=True), colour)
        mix = np.where(grey[..., None], mix.mean(2, keepdims=True), mix)
        steps = (np.arange(size) + 0.5) / size - 0.5
        frames = self.frames()
        points = (views[:, :2, None] + views[:, 2:, None] * steps).clip(frames[..., :1], frames[..., 1:])
        geometry = (
            np.float32(part)
            for part in (points, np.linalg.inv(matrix), centre, self._grain * np.exp(self._log_size), self._slide)
        )
        stock = self._stock
        pictures, shown = _draw(
            *geometry,
            present,
            self._mask,
            self._texture,
            np.float32(colour),
            np.float32(mix),
            stock.masks,
            stock.textures,
        )
        blur = self._blur[:, None] * np.where(self._chance(0.08, 1), self._spread(0.5, 4, 2), 1)
        grain = self._random.standard_normal((16, size, size, 1), np.float32)
        for index, (picture, (across, down)) in enumerate(zip(pictures, blur, strict=True)):
            picture += grain[index % 16] * np.float32(self._noise[index] * (1 + across))
            cv2.GaussianBlur(picture, (0, 0), across, picture, down)
        return np.ascontiguousarray(pictures.clip(0, 1).transpose(0, 3, 1, 2)), shown


def _turn(angle: Array) -> Array:
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([np.stack([cos, -sin], -1), np.stack([sin, cos], -1)], -2)


@numba.njit(fastmath=True)
def _mirror(position: float) -> int:
    index = int(position + 8192) % (2 * _TEXTURE)
    return min(index, 2 * _TEXTURE - 1 - index)


@numba.njit(fastmath=True)
def _draw(points, inverse, centre, grain, slide, present, mask, texture, colour, mix, masks, textures):  # type: ignore[no-untyped-def]
    """Paint from front to back, each pixel once."""
    count, _, size = points.shape
    pictures, shown = np.empty((count, size, size, 3), np.float32), np.empty(count)
    for n in range(count):
        owner, whole, covered = np.full((size, size), -1, np.int8), 0, 0
        for layer in range(_LAYERS):
            if not present[n, layer]:
                continue
            (a, b), (c, d) = inverse[n, layer]
            shape, picture, tone = masks[mask[n, layer]], textures[texture[n, layer]], mix[n, layer]
            reach = np.inf if layer == _GROUND else 0.5 * (abs(a) + abs(c)) / abs(a * d - b * c)
            for row in range(size):
                y = points[n, 1, row] - centre[n, layer, 1]
                if layer != _GROUND and abs(y) > reach:
                    continue
                for column in range(size):
                    if owner[row, column] > 0:
                        continue
                    x = points[n, 0, column] - centre[n, layer, 0]
                    u, v = a * x + b * y, c * x + d * y
                    if layer != _GROUND and (
                        max(abs(u), abs(v)) >= 0.499 or not shape[int((v + 0.5) * _MASK), int((u + 0.5) * _MASK)]
                    ):
                        continue
                    own, hidden = _TARGET_FIRST <= layer < _TARGET_STOP, owner[row, column] == 0
                    whole, covered = whole + own, covered + (own and hidden)
                    owner[row, column] = layer
                    if hidden:
                        continue
                    i, j = (
                        _mirror(v * grain[n, layer, 1] + slide[n, layer, 1]),
                        _mirror(u * grain[n, layer, 0] + slide[n, layer, 0]),
                    )
                    blue, green, red = picture[i, j, 0], picture[i, j, 1], picture[i, j, 2]
                    for k in range(3):
                        pictures[n, row, column, k] = (
                            colour[n, layer, k] + tone[k, 0] * blue + tone[k, 1] * green + tone[k, 2] * red
                        )
        shown[n] = (whole - covered) / max(whole, 1)
    return pictures, shown


_TARGET_FIRST, _TARGET_STOP = _TARGET.start, _TARGET.stop
