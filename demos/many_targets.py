"""Follow several targets in one batched step, adding and removing them on the way."""

from tracker import MultiTracker
from tracker.media.scene import Scene

scene, many = Scene(), MultiTracker()
names = {
    many.add(scene.frame(0), scene.box(0)): "flower",
    many.add(scene.frame(0), (130, 20, 110, 70)): "roof",
}
for index in range(1, 60):
    frame = scene.frame(index)
    results = many.update(frame)
    if index == 20:
        names[many.add(frame, (480, 330, 90, 70))] = "trees"
    if index == 40:
        many.remove(many.ids[1])

for key, result in results.items():
    x, y, w, h = result.box
    print(f"{names[key]}: ({x:.0f}, {y:.0f}, {w:.0f}, {h:.0f}), confidence {result.confidence:.2f}")
