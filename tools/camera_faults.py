"""Faults of a line camera, drawn onto sound pixels of [lines, width, channels] bytes.

Each function spoils the given lines in place. `inject` draws a fault's strength and place.
"""

import cv2
import numpy as np


def resend(pixels, lines, height):
    """The frame of `height` lines that came before is sent again and again."""
    rows = np.arange(lines.stop - lines.start) % height
    pixels[lines] = pixels[max(lines.start - height, 0) + rows]


def cover(pixels, lines, rng, level, noise):
    pixels[lines] = _exposed(np.full(pixels[lines].shape, level, np.float32), rng, noise)


def defocus(pixels, lines, rng, sigma, noise):
    """The sensor's noise comes after the lens, so it stays sharp."""
    blurred = cv2.GaussianBlur(pixels[lines].astype(np.float32), (0, 0), sigma)
    pixels[lines] = _exposed(blurred.reshape(pixels[lines].shape), rng, noise)


def kill_tap(pixels, lines, rng, columns, level=0, noise=0):
    """`columns` is a slice, with a step for interleaved taps. No `level` keeps the last values."""
    tap = pixels[lines, columns]
    tap[:] = _exposed(
        np.zeros(tap.shape, np.float32) + (tap[0] if level is None else level), rng, noise
    )


def glare(pixels, lines, columns, softness):
    """Enough light to clip `columns`, which fades away over about `softness` more on each side."""
    across = np.arange(pixels.shape[1])
    outside = np.maximum(np.maximum(columns.start - across, across - columns.stop + 1), 0)
    light = 255 * np.exp(-((outside / max(softness, 0.01)) ** 2))
    pixels[lines] = np.minimum(pixels[lines] + light.astype(np.float32)[:, None], 255)


def flicker(pixels, lines, period, depth, duty=None):
    """The light falls by the share `depth`: as a wave, or for all but `duty` of each period."""
    phase = np.arange(lines.stop - lines.start) / period % 1
    fall = (1 - np.cos(2 * np.pi * phase)) / 2 if duty is None else phase >= duty
    pixels[lines] = np.rint(pixels[lines] * (1 - depth * fall).astype(np.float32)[:, None, None])


def copy_red_to_blue(pixels, lines, gain=1.0):
    pixels[lines, :, -1] = np.rint(pixels[lines, :, 0] * np.float32(gain)).clip(0, 255)


REASONS = ("repeated", "covered", "defocused", "dead_tap", "glare", "flicker", "monochrome")


def inject(reason, pixels, lines, rng):
    """Spoil 256 or more lines with a fault that should get this reason, and describe it.

    `monochrome` needs two channels. Taps and glare are put where they hide some of the surface.
    """
    length = lines.stop - lines.start
    match reason:
        case "repeated":
            height = min(int(_log_uniform(rng, 2, 4096)), lines.start or length // 4)
            resend(pixels, lines, height)
            return {"height": height}
        case "covered":
            drawn = {"level": _log_uniform(rng, 22, 160), "noise": _log_uniform(rng, 0.5, 5)}
            cover(pixels, lines, rng, **drawn)
        case "defocused":
            drawn = {"sigma": _log_uniform(rng, 2, 24), "noise": _log_uniform(rng, 0.3, 2.4)}
            defocus(pixels, lines, rng, **drawn)
        case "dead_tap":
            drawn = _draw_tap(pixels[lines], rng)
            kill_tap(pixels, lines, rng, **drawn)
        case "glare":
            width = max(12, int(pixels.shape[1] * _log_uniform(rng, 0.04, 0.9)))
            middle = _lit_column(pixels[lines], rng)
            start = max(0, min(middle - width // 2, pixels.shape[1] - width))
            drawn = {"columns": slice(start, start + width), "softness": rng.uniform(0, width / 4)}
            glare(pixels, lines, **drawn)
        case "flicker":
            drawn = {
                "period": _log_uniform(rng, 3, min(1000, length / 5)),
                "depth": rng.uniform(0.3, 1),
                "duty": rng.uniform(0.1, 0.9) if rng.random() < 0.5 else None,
            }
            flicker(pixels, lines, **drawn)
        case "monochrome":
            drawn = {"gain": rng.uniform(0.6, 1) if rng.random() < 0.5 else 1.0}
            copy_red_to_blue(pixels, lines, **drawn)
        case _:
            raise ValueError(f"{reason} is not one of {', '.join(REASONS)}")
    return drawn


def _draw_tap(pixels, rng):
    width, taps = pixels.shape[1], int(rng.choice([2, 4, 8, 16]))
    taps = min(taps, width // 12)
    level, noise = [(0, 0), (4, 1), (None, 0), (int(rng.integers(30, 230)), 0)][rng.integers(4)]
    if taps <= 4 and rng.random() < 0.4:
        columns = slice(int(rng.integers(taps)), None, taps)
    else:
        tap = _lit_column(pixels, rng) * taps // width
        columns = slice(tap * width // taps, (tap + 1) * width // taps)
    return {"columns": columns, "level": level, "noise": noise}


def _lit_column(pixels, rng):
    profile = pixels[::16].mean(axis=(0, 2))
    return int(rng.choice(np.flatnonzero(profile >= profile.max() / 2)))


def _exposed(light, rng, noise):
    light += noise * rng.standard_normal(light.shape, np.float32)
    return np.rint(light).clip(0, 255).astype(np.uint8)


def _log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
