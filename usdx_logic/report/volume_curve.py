"""The ventricle's volume through a loop."""

import io

from usdx_logic.cardiac import Indices


def volume_curve_png(indices: Indices) -> bytes:
    from matplotlib.figure import Figure  # slow to import, and only loops need it

    moments = indices.times_s or range(len(indices.volumes_ml))
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    axes = figure.add_subplot(xlabel="Time, s" if indices.times_s else "Frame", ylabel="Volume, mL")
    axes.plot(moments, indices.volumes_ml, ".-", color="#d9483b")
    for label, frame in (("ED", indices.ed_frame), ("ES", indices.es_frame)):
        if frame is not None:
            axes.annotate(
                label, (moments[frame], indices.volumes_ml[frame]), (0, 6), textcoords="offset points", ha="center"
            )
    axes.set_ylim(0, 1.15 * max(indices.volumes_ml))
    axes.spines[["top", "right"]].set_visible(False)
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return file.getvalue()
