"""Pictures as MP4 or GIF. Each comes with the number of ticks for which it stays."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

TICKS_PER_S = 25
"""A GIF counts in hundredths of a second, and players slow down what is much shorter than this."""
_QUALITY = "16"
"""H.264's rate factor. At this, the loss is not seen."""

Pictures = Iterable[tuple[np.ndarray, int]]


def write_mp4(pictures: Pictures, path: Path) -> None:
    """H.264 at a steady rate, in the form that browsers and slides play."""
    import av

    with av.open(str(path), "w", "mp4", options={"movflags": "faststart"}) as file:
        stream = file.add_stream("libx264", TICKS_PER_S, {"crf": _QUALITY, "preset": "veryfast"})
        stream.pix_fmt, tick = "yuv420p", 0
        for pixels, ticks in pictures:
            if any(odd := np.remainder(pixels.shape[:2], 2)):  # a colour serves two pixels by two
                pixels = np.pad(pixels, [(0, odd[0]), (0, odd[1]), (0, 0)], "edge")
            if tick == 0:
                stream.height, stream.width, _ = pixels.shape
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format="yuv420p")
            for _ in range(ticks):
                frame.pts, tick = tick, tick + 1
                file.mux(stream.encode(frame))
        file.mux(stream.encode(None))


def write_gif(pictures: Pictures, path: Path) -> None:
    """A GIF that loops. All its pictures have one palette, so that a value keeps its colour."""

    def frames() -> Iterator[Image.Image]:
        palette = None
        for pixels, ticks in pictures:
            picture = Image.fromarray(pixels)
            # The first picture's colour bars hold every colour that a later one can have.
            palette = palette or picture.quantize(method=Image.Quantize.MAXCOVERAGE)
            frame = picture.quantize(palette=palette, dither=Image.Dither.NONE)
            frame.info["duration"] = 1000 * ticks // TICKS_PER_S
            yield frame

    first, *others = frames()
    durations = [one.info["duration"] for one in (first, *others)]
    first.save(path, "GIF", save_all=True, append_images=others, duration=durations, loop=0)
