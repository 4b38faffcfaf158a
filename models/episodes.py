"""Episodes: a few search regions of one target, in order, as an imperfect tracker would have sampled them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from footage import SPRITE_SIZE, Sprite, Window
from photometry import Camera

from tracker.ops.constants import REGION_CONTEXT, REGION_SIZE
from tracker.result import Array

FRAME_COUNT = 6
# A part of an object may be the target. A thin target is cut out of an object, and leaves most of its box empty.
_CLIP_PROBABILITY, _PART_PROBABILITY, _THIN_PROBABILITY = 0.38, 0.13, 0.12
_MAX_ASPECT_RATIO = 3.0
_PIXELS = np.mgrid[:SPRITE_SIZE, :SPRITE_SIZE][::-1].transpose(1, 2, 0).astype(np.float32) - (SPRITE_SIZE - 1) / 2


@dataclass(frozen=True)
class Episode:
    """Boxes are cxcywh in pixels of a region. The first frame shows the target in the middle.

    Attributes:
        regions: uint8 (FRAME_COUNT, REGION_SIZE, REGION_SIZE, 3).
        believed_boxes: Where the tracker would learn the target.
        presence: From 0 where the target cannot be seen to 1.
        angles: Clockwise from the first frame, in radians. NaN if unknown.
        masks: The target's visible pixels at a quarter of the resolution. NaN if unknown.
    """

    regions: Array
    boxes: Array
    believed_boxes: Array
    presence: Array
    angles: Array
    masks: Array


@dataclass(frozen=True)
class _View:
    """One frame of a scene, about the target's center and in units of the scene's own.

    Attributes:
        matrix: Takes those coordinates to pixels of `background`.
        size: The target's.
        layer: The target's colors, alpha and mask, and its cxcywh box in them. None if it is in `background`.
        motion: The target's over the background since the previous frame, in box sizes.
    """

    background: Array
    matrix: Array
    size: Array
    angle: float
    layer: tuple[Array, Array, Array, Array] | None
    motion: Array | None = None


def _rotate(angle: float) -> Array:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _find_bounds(mask: Array) -> Array | None:
    x, y, width, height = cv2.boundingRect((mask > 100).view(np.uint8))
    return np.array([x + width / 2, y + height / 2, width, height]) if min(width, height) > 3 else None


def _paste_layer(region: Array, colors: Array, alpha: Array, corner: Array, size: Array) -> Array:
    """Blend a layer into `region`. Return its alpha there."""
    placed = np.zeros(region.shape[:2], np.uint8)
    low, high = corner.clip(0), (corner + size).clip(max=REGION_SIZE)
    if (high > low).all():
        destination = np.s_[low[1] : high[1], low[0] : high[0]]
        source = np.s_[low[1] - corner[1] : high[1] - corner[1], low[0] - corner[0] : high[0] - corner[0]]
        placed[destination] = cv2.resize(alpha, size)[source]
        weights = placed[destination] * np.float32(1 / 255)
        region[destination] = cv2.blendLinear(
            cv2.resize(colors, size)[source], region[destination], weights, 1 - weights
        )
    return placed


class EpisodeGenerator:
    def __init__(
        self, photographs: list[Array], sprites: list[Sprite], clips: list[list[Window]], random: np.random.Generator
    ) -> None:
        self._photographs, self._sprites, self._clips, self._random = photographs, sprites, clips, random

    def create_episode(self, clip_probability: float = _CLIP_PROBABILITY) -> Episode:
        random = self._random
        sprite = None if random.random() < clip_probability else self._choose(self._sprites)
        views = list(self._animate_sprite(sprite) if sprite else self._sample_clip())
        distractors = [self._create_distractor(sprite) for _ in range(random.integers(4 if sprite else 2))]
        positions = random.normal(0, 1.1, (len(distractors), 2))
        camera, margin = Camera(random), np.exp(random.normal(0.02, 0.05, 2)) if sprite else 1
        aspect_ratio = np.clip(views[0].size[0] / views[0].size[1], 1 / _MAX_ASPECT_RATIO, _MAX_ASPECT_RATIO)
        expected_size = aspect_ratio ** np.array([0.5, -0.5]) * REGION_SIZE / REGION_CONTEXT
        error, error_scale, frames = np.zeros(4), self._spread(0.03, 0.3), []
        for index, view in enumerate(views):
            box = np.array([REGION_SIZE / 2, REGION_SIZE / 2, *expected_size])
            if index:
                error = 0.8 * error + 0.6 * error_scale * self._sample_box_noise()
                # The region is centered on the believed box, so its center says nothing about the tracker's error.
                motion = random.normal(size=2) * self._spread(3, 36)
                if view.motion is not None and random.random() < 0.5:  # The camera is still.
                    motion = view.motion * expected_size
                box[:2] += (motion - error[:2] * expected_size).clip(-54, 54)
                box[2:] *= np.exp((self._sample_box_noise()[2:] * self._spread(0.02, 0.25) - error[2:]).clip(-0.7, 0.7))
            is_shown = not index or random.random() > 0.1
            region, mask = self._render_view(view, box, view.size * margin, is_shown)
            area = max(int(mask.sum()), 1)
            positions += random.normal(0, 0.4, positions.shape)
            for (colors, alpha, scale), position in zip(distractors, positions, strict=True):
                # Another object may be where an absent target would be.
                position = position * (1 if is_shown or random.random() < 0.5 else 0.1)
                if index or np.abs(position).max() > 0.9:
                    size = (scale * box[2:] / expected_size).round().astype(int).clip(2, 300)
                    corner = (box[:2] + position * box[2:] - size / 2).round().astype(int)
                    cover = _paste_layer(region, colors, alpha, corner, size)
                    mask = cv2.multiply(mask, 255 - cover, scale=1 / 255)
            presence = np.clip(mask.sum() / area / 0.3 - 0.5, 0, 1)
            if index and random.random() < 0.06:
                presence *= self._crop_frame_edge(region, mask, box)
            small_mask = cv2.resize(mask, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA) / np.float32(255)
            believed_box = np.concatenate([box[:2] + error[:2] * box[2:], box[2:] * np.exp(error[2:])])
            known = np.float32(1 if view.layer else np.nan)
            frames.append((camera.capture(region), box, believed_box, presence, view.angle, small_mask * known))
        return Episode(*map(np.array, zip(*frames, strict=True)))

    def _choose[T](self, items: list[T]) -> T:
        return items[self._random.integers(len(items))]

    def _spread(self, low: float, high: float) -> float:
        """A log-uniform value."""
        return low * (high / low) ** self._random.random()

    def _sample_box_noise(self) -> Array:
        noise = self._random.normal(size=5)
        return np.concatenate([noise[:2], 0.7 * (noise[2:4] + noise[4])])

    def _sample_clip(self) -> Iterator[_View]:
        random, windows = self._random, self._choose(self._clips)
        position, direction = random.integers(len(windows)), random.choice([-1, 1])
        axes = np.diag(random.choice([-1, 1], 2, p=[0.3, 0.7]))[:: random.choice([1, -1], p=[0.8, 0.2])]
        axes = axes * np.exp(random.normal(0, 0.12, 2))
        for index in range(FRAME_COUNT):
            window = windows[abs((position + len(windows) - 1) % (2 * len(windows) - 2) - len(windows) + 1)]
            position += direction * round(self._spread(1, 200 if index == 0 else 15))
            to_image = _rotate(random.normal(0, 0.08)) @ axes
            size = np.sqrt(np.linalg.inv(to_image) ** 2 @ window.box[2:] ** 2)
            yield _View(window.image, np.column_stack([to_image, window.box[:2]]), size, np.nan, None)

    def _animate_sprite(self, sprite: Sprite) -> Iterator[_View]:
        """The unit is a pixel of the sprite."""
        random = self._random
        if random.random() < _THIN_PROBABILITY:
            ridges = cv2.resize(random.normal(size=(6, 6)), (SPRITE_SIZE,) * 2, interpolation=cv2.INTER_CUBIC)
            alpha = sprite.alpha * (np.abs(ridges) < random.uniform(0.35, 0.7))
            sprite = replace(sprite, alpha=alpha) if alpha.sum() > 300 * 255 else sprite
        part = sprite.alpha
        if random.random() < _PART_PROBABILITY:
            point = self._choose(np.argwhere(sprite.alpha > 127))[::-1] - (SPRITE_SIZE - 1) / 2
            distances = np.abs((_PIXELS - point) / random.uniform(10, 20, 2)) ** random.choice([2, 6])
            part = sprite.alpha * (distances.sum(2) < 1)
        first_box = _find_bounds(part)
        if first_box is None or part.sum() < 100 * 255:
            part, first_box = sprite.alpha, np.array([48, 48, 60, 60])
        background, center, zoom = self._choose_background(sprite, np.sqrt(first_box[2:].prod()))
        colors, masks = self._match_colors(sprite, background, center), np.dstack([sprite.alpha, part])
        other_colors, novelty = self._choose(self._sprites).colors, random.random() ** 3 * 0.5
        flexibility, spin, pace = self._spread(0.3, 3.5), self._spread(0.02, 0.7), self._spread(0.08, 0.9)
        has_camera_roll, start_angle = random.random() < 0.3, random.normal(0, self._spread(0.03, 1))
        angle, stretch, flow, novel_weight = 0.0, np.eye(2), np.zeros((2, 4, 4, 2), np.float32), 0.0
        axes, last_view, motion = np.diag([random.choice([-1.0, 1.0]), 1]), None, None
        for index in range(FRAME_COUNT):
            to_sprite = np.float32(axes @ _rotate(-start_angle) @ stretch @ _rotate(-angle))
            outline, texture = (cv2.resize(f, (SPRITE_SIZE,) * 2, interpolation=cv2.INTER_CUBIC) for f in flow)
            points = cv2.transform(_PIXELS, to_sprite) + outline + np.float32((SPRITE_SIZE - 1) / 2)
            alpha, mask = cv2.split(cv2.remap(masks, points, None, cv2.INTER_LINEAR))
            gain = np.exp(random.normal(0, 0.06))
            blended = cv2.addWeighted(colors, gain * (1 - novel_weight), other_colors, gain * novel_weight, 0)
            warped = cv2.remap(blended, points + texture, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            if (box := _find_bounds(mask)) is None:
                box = first_box if last_view is None else last_view.layer[3]
            to_image = zoom * axes @ _rotate(-angle * has_camera_roll)
            last_view = _View(
                background, np.column_stack([to_image, center]), box[2:], angle, (warped, alpha, mask, box), motion
            )
            yield last_view
            # The first frame may be much older than the others.
            step = self._spread(1, 3) if index == 0 else self._spread(0.3, 1)
            angle += random.normal(0, spin * step)
            stretch = stretch @ (np.eye(2) + random.normal(0, 0.035 * flexibility**0.5 * step, (2, 2)))
            stretch /= min(np.linalg.svd(stretch)[1].min(), 1)
            flow += random.normal(0, flexibility * step, flow.shape)
            novel_weight = min(novel_weight + novelty * step / 3, 0.7)
            motion = random.normal(0, pace * step, 2).clip(-1.6, 1.6)
            center = center + to_image @ (motion * box[2:])

    def _choose_background(self, sprite: Sprite, target_size: float) -> tuple[Array, Array, float]:
        """Return an image, the target's position in it, and its pixels for each of the sprite's."""
        random = self._random
        if sprite.background is not None and random.random() < 0.7:
            return sprite.background, sprite.box[:2], np.hypot(*sprite.box[2:]) * 1.1 / SPRITE_SIZE
        image = (
            self._choose(self._choose(self._clips)).image if random.random() < 0.3 else self._choose(self._photographs)
        )
        return image, random.uniform(0.1, 0.9, 2) * image.shape[1::-1], self._spread(12, 60) / target_size

    def _match_colors(self, sprite: Sprite, background: Array, center: Array) -> Array:
        """A pasted object would otherwise stand out more than a real one."""
        if background is sprite.background:
            return sprite.colors
        x, y = center.astype(int)
        surroundings = np.array(cv2.mean(background[max(y - 40, 0) : y + 40, max(x - 40, 0) : x + 40])[:3])
        own, contrast = np.array(cv2.mean(sprite.colors, sprite.alpha)[:3]), self._random.uniform(0.65, 1.1)
        offset = own + (surroundings - own) * self._random.uniform(0, 0.65) - contrast * own
        return cv2.transform(sprite.colors, np.column_stack([np.eye(3) * contrast, offset]))

    def _create_distractor(self, target: Sprite | None) -> tuple[Array, Array, float]:
        """Return its colors, its alpha, and its size in pixels of a region."""
        random, sprite = self._random, self._choose(self._sprites)
        colors, kind = sprite.colors, random.random() if target else 1
        if target and kind < 0.15:
            sprite = target
            colors = cv2.transform(target.colors, np.eye(3, 4) + random.normal(0, 0.1, (3, 4)) * [1, 1, 1, 150])
        elif target and kind < 0.6:
            options = (self._choose(self._sprites) for _ in range(8))
            sprite = next((option for option in options if option.collection == target.collection), sprite)
            shift = np.subtract(cv2.mean(target.colors, target.alpha), cv2.mean(sprite.colors, sprite.alpha))[:3]
            colors = cv2.transform(sprite.colors, np.column_stack([np.eye(3), shift * random.random()]))
        mean_side = np.sqrt(sprite.box[2:].prod()) / (1.1 * np.hypot(*sprite.box[2:]))
        scale = REGION_SIZE / REGION_CONTEXT / mean_side * np.exp(random.normal(0, 0.3))
        return (cv2.flip(colors, 1), cv2.flip(sprite.alpha, 1), scale) if kind < 0.5 else (colors, sprite.alpha, scale)

    def _render_view(self, view: _View, box: Array, size: Array, is_shown: bool) -> tuple[Array, Array]:
        """Return a region in which the target's `size` fills `box`, and the target's mask."""
        scale, background, matrix = box[2:] / size, view.background, view.matrix
        if not is_shown and (view.layer is None or self._random.random() < 0.3):
            background = self._choose(self._photographs)
            matrix = np.column_stack([np.diag(scale) * self._spread(0.4, 2), np.divide(background.shape[1::-1], 2)])
        to_image = np.column_stack(
            [matrix[:, :2] / scale, matrix[:, 2] + matrix[:, :2] @ ((0.5 - box[:2]) / scale) - 0.5]
        )
        border = cv2.BORDER_REFLECT if view.layer else cv2.BORDER_REPLICATE
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        region = cv2.warpAffine(background, to_image, (REGION_SIZE,) * 2, flags=flags, borderMode=border)
        mask = np.zeros(region.shape[:2], np.uint8)
        if is_shown and view.layer:
            colors, alpha, part, layer_box = view.layer
            layer_size = (scale * SPRITE_SIZE).round().astype(int).clip(2, 600)
            corner = (box[:2] - layer_box[:2] * layer_size / SPRITE_SIZE).round().astype(int)
            box[:2] = corner + layer_box[:2] * layer_size / SPRITE_SIZE
            _paste_layer(region, colors, alpha, corner, layer_size)
            matrix = np.column_stack([np.diag(layer_size / SPRITE_SIZE), corner + layer_size / SPRITE_SIZE / 2 - 0.5])
            mask = cv2.warpAffine(part, matrix, (REGION_SIZE,) * 2)
        elif is_shown:
            cv2.ellipse(mask, (tuple(box[:2]), tuple(box[2:]), 0), 255, -1)
        return region, mask

    def _crop_frame_edge(self, region: Array, mask: Array, box: Array) -> float:
        """Replicate the pixels at an edge near the target, and clip `box` to it. Return the presence that remains."""
        axis, side = self._random.integers(2), self._random.choice([-1, 1])
        edge = int(np.clip(box[axis] + side * box[2 + axis] * self._random.uniform(-0.4, 1), 1, REGION_SIZE - 2))
        outside = slice(edge + 1, None) if side > 0 else slice(edge)
        lines = region.swapaxes(0, 1 - axis)
        lines[outside], mask.swapaxes(0, 1 - axis)[outside] = lines[edge], 0
        ends = box[axis] + np.array([-0.5, 0.5]) * box[2 + axis]
        ends = ends.clip(max=edge + 1) if side > 0 else ends.clip(edge)
        length = max(ends[1] - ends[0], 2)
        fraction, box[axis], box[2 + axis] = length / box[2 + axis], ends.mean(), length
        return float(np.clip(fraction / 0.2 - 0.6, 0, 1))
