"""2D phantoms that a job segments in a moment, and the same as screenshots."""

from functools import cache

import numpy as np
import PIL.Image
import PIL.ImageDraw

from usdx_logic import Image
from usdx_logic.phantoms import echo_exam, trus_exam

FAN_CORNER = (170, 60)  # on a screenshot: pixels from the left and from the top


@cache
def heart():
    """The middle long-axis plane at end diastole and end systole, and the true cavities."""
    exam = echo_exam(spacing_mm=1.4, ef_percent=55)
    middle = round(exam.frames[0].to_ijk([0, 0, 0])[1])

    def plane(array):
        return array[np.newaxis, :, middle].repeat(2, 1).repeat(2, 2)

    frames = [Image(plane(frame.array), np.diag([-0.7, -0.7, 1, 1]), "unit") for frame in exam.frames]
    return frames, [plane(mask) for mask in exam.masks]


@cache
def gland(seed=0):
    return trus_exam(dimensions=2, seed=seed)


def screenshot(path, image, mask):
    """Off centre, under a banner, beside a grey bar and settings, with calipers across the mask."""
    rows, columns = image.array.shape[1:]
    left, top = FAN_CORNER
    screen = PIL.Image.new("RGB", (left + columns + 40, top + rows + 30))
    screen.paste(PIL.Image.fromarray(image.array[0]).convert("L"), FAN_CORNER)
    screen.paste(PIL.Image.linear_gradient("L").resize((10, rows // 2)), (left + columns + 20, top))
    pen = PIL.ImageDraw.Draw(screen)
    pen.rectangle((0, 0, screen.width, 24), fill=(37, 62, 94))
    pen.text((6, 6), "QUIXOTE, ALONSO   MRN7734201   MI 1.2  TIS 0.4", fill="white")
    pen.multiline_text((6, 40), "2D\nGain 55%\nC 50\nP Low\nHGen\n+ Dist 4.52 cm", fill="white")
    row = int(mask[0].sum(axis=1).argmax())
    first, last = np.flatnonzero(mask[0, row])[[0, -1]].tolist()
    for column in first, last:
        pen.text((left + column, top + row), "+", fill="yellow", anchor="mm")
    pen.point([(left + column, top + row) for column in range(first, last, 4)], fill="yellow")
    screen.save(path, quality=90)
    return path


def fan_window(image):
    left, top = FAN_CORNER
    return np.s_[:, top : top + image.array.shape[1], left : left + image.array.shape[2]]
