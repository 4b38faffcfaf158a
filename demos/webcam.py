"""Follow one object from a camera. It needs an OpenCV wheel with windows: `python demos/webcam.py [VIDEO]`."""

import sys

import cv2

from tracker.integrations.opencv import create

camera = cv2.VideoCapture(sys.argv[1] if sys.argv[1:] else 0)
found, frame = camera.read()
if not found:
    sys.exit("cannot read from the camera")

tracker = create()  # in place of cv2.TrackerCSRT_create()
tracker.init(frame, cv2.selectROI("tracker", frame))
while cv2.waitKey(1) != ord("q"):
    found, frame = camera.read()
    if not found:
        break
    visible, box = tracker.update(frame)
    cv2.rectangle(frame, box, (0, 255, 0) if visible else (0, 0, 255), 2)
    cv2.imshow("tracker", frame)
