"""Draws the landmarks of MediaPipe's face_landmark_with_attention.tflite on a photo.

The model expects a face that fills most of the picture. For other photos give --box.
"""

import argparse

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import nnpkg

# By output: the mesh, the lips, two eyes and two irises. The last output is the face's score.
COLOURS = ("white", "red", "lime", "lime", "cyan", "cyan")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("photo")
    parser.add_argument("output")
    parser.add_argument("--box", type=int, nargs=4, metavar=("LEFT", "TOP", "RIGHT", "BOTTOM"))
    arguments = parser.parse_args()

    photo = ImageOps.exif_transpose(Image.open(arguments.photo)).convert("RGB")
    left, top, right, bottom = box = arguments.box or (0, 0, *photo.size)
    with nnpkg.Session(arguments.model) as session:
        side = session.inputs[0].shape[1]
        crop = photo.crop(box).resize((side, side), Image.Resampling.BILINEAR)
        *parts, score = session.run([np.asarray(crop, np.float32)[None] / 255])

    canvas, radius = ImageDraw.Draw(photo), max((right - left) / 400, 0.6)
    for at, (part, colour) in enumerate(zip(parts, COLOURS)):
        points = part.reshape(-1, 2 if at else 3)[:, :2]
        for x, y in points / side * (right - left, bottom - top) + (left, top):
            canvas.ellipse((x - radius, y - radius, x + radius, y + radius), fill=colour)
    photo.save(arguments.output)
    print(f"{arguments.output}: face score {1 / (1 + np.exp(-score.item())):.2f}")


if __name__ == "__main__":
    main()
