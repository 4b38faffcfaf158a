"""Generated scenes after failures that users report. Each yields frames with the true box, or None if unscored."""

import cv2
import numpy as np

ABSENT = (0, 0, 0, 0)


def create_texture(rng, height, width):
    noise = cv2.GaussianBlur(rng.normal(size=(height, width, 3)).astype(np.float32), (0, 0), 3)
    noise = 0.7 * noise[..., :1] + 0.3 * noise
    return 120 + noise * (35 / noise.std())


def create_sprite(rng):
    return cv2.resize(rng.integers(20, 236, (5, 5, 3)).astype(np.float32), (120, 120), interpolation=cv2.INTER_NEAREST)


def render_frame(rng, background, *layers):
    frame = background.copy()
    for sprite, box in layers:
        x, y, width, height = map(round, box)
        frame[y : y + height, x : x + width] = cv2.resize(sprite, (width, height), interpolation=cv2.INTER_AREA)
    return (frame + 2 * rng.standard_normal((*frame.shape[:2], 1), dtype=np.float32)).clip(0, 255).astype(np.uint8)


def generate_grayscale_switch(rng):
    """A camera changes to its night mode at frame 30."""
    background, target = create_texture(rng, 240, 320), create_sprite(rng)
    for index in range(100):
        box = (60 + 1.5 * index, 100, 44, 44)
        frame = render_frame(rng, background, (target, box))
        yield (frame if index < 30 else cv2.cvtColor(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)), box


def generate_camera_roll(rng):
    """The camera rolls by 90 degrees, 4 degrees a frame, and holds still."""
    layers = (create_sprite(rng), (190, 130, 40, 56)), (create_sprite(rng), (120, 130, 40, 56))
    world = render_frame(rng, create_texture(rng, 320, 320), *layers).astype(np.float32)
    corners = np.array([[190, 130, 1], [230, 130, 1], [190, 186, 1], [230, 186, 1]])
    for index in range(70):
        matrix = cv2.getRotationMatrix2D((160, 160), float(np.clip(4 * (index - 10), 0, 90)), 1)
        points, frame = corners @ matrix.T, cv2.warpAffine(world, matrix, (320, 320), borderMode=cv2.BORDER_REFLECT)
        yield render_frame(rng, frame), (*points.min(0), *np.ptp(points, axis=0))


def generate_slow_occluder(rng):
    """An unrelated object crosses a stationary target at one pixel a frame."""
    background, target, occluder, box = (
        create_texture(rng, 200, 360),
        create_sprite(rng),
        create_sprite(rng),
        (160, 80, 36, 36),
    )
    for x in range(60, 320):
        yield (
            render_frame(rng, background, (target, box), (occluder, (x, 78, 40, 40))),
            box if abs(x - 158) > 45 else None,
        )


def generate_scene_cut(rng):
    """After a cut at frame 30, an unrelated object of the same size is where the target was."""
    shots = [(create_texture(rng, 240, 320), create_sprite(rng)) for _ in range(2)]
    for index in range(100):
        (background, sprite), box = shots[index >= 30], (60 + 1.5 * index, 100, 44, 44)
        yield render_frame(rng, background, (sprite, box)), box if index < 30 else ABSENT
