"""Evaluation on MOTChallenge directories: detections in, ids out, scored by TrackEval."""
