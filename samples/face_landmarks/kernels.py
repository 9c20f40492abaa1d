"""MediaPipe's three attention ops in numpy. nnpkg has native ones; these show a Python kernel file.

nnpkg pack face_landmark_with_attention.tflite --op kernels.py -o face
"""

from typing import Any

import numpy as np

import nnpkg

ops = nnpkg.Registry()


@ops.op("Landmarks2TransformMatrix", version=2)
def landmarks_to_matrix(
    landmarks: Any,
    *,
    left_rotation_idx: int,
    right_rotation_idx: int,
    subset_idxs: list[int],
    output_width: int,
    output_height: int,
    scale_x: float,
    scale_y: float,
    target_rotation_radians: float = 0,
) -> Any:
    points = landmarks[0, :, :2].astype(np.float64)
    dx, dy = points[right_rotation_idx] - points[left_rotation_idx]
    angle = np.arctan2(dy, dx) - target_rotation_radians
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    upright = points[subset_idxs] @ rotation
    low, high = upright.min(axis=0), upright.max(axis=0)
    span = (high - low) * (scale_x, scale_y)
    matrix = np.eye(4, dtype=np.float32)
    matrix[:2, :2] = rotation * span / (output_width, output_height)
    matrix[:2, 3] = rotation @ (low + high - span) / 2
    return matrix[None]


@ops.op("TransformTensorBilinear", version=2)
def transform_tensor(x: Any, matrix: Any, *, output_height: int, output_width: int) -> Any:
    _, height, width, _ = x.shape
    rows, columns = np.mgrid[:output_height, :output_width] + 0.5
    u, v = (m[0] * columns + m[1] * rows + m[3] - 0.5 for m in matrix[0, :2])
    inside = (u >= 0) & (u <= width - 1) & (v >= 0) & (v <= height - 1)
    u, v = np.where(inside, u, 0), np.where(inside, v, 0)
    left, top = u.astype(int), v.astype(int)
    right, bottom = np.minimum(left + 1, width - 1), np.minimum(top + 1, height - 1)
    across, down = (u - left)[..., None], (v - top)[..., None]
    upper, lower = (x[0, r, left] * (1 - across) + x[0, r, right] * across for r in (top, bottom))
    return ((upper * (1 - down) + lower * down) * inside[..., None])[None].astype(np.float32)


@ops.op("TransformLandmarks", version=2)
def transform_landmarks(landmarks: Any, matrix: Any) -> Any:
    result = landmarks.copy()
    result[..., :2] = landmarks[..., :2] @ matrix[0, :2, :2].T + matrix[0, :2, 3]
    return result
