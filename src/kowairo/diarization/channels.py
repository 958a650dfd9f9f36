"""Channels that hold different people, as in a call, are heard apart. Others are mixed."""

from typing import NamedTuple

import numpy as np

from kowairo.corpus.stream import Mixer
from kowairo.features.vad import FRAME_RATE, RATE, near
from kowairo.runtime.arrays import Array

MIXED = 0
HOP = RATE // FRAME_RATE

_COPY = 0.9  # the correlation from which one channel repeats another
_LEAD = 10 ** (7 / 10)  # of power, by which a channel is ahead of all the others
_ISOLATED = 1.5  # the loud frames that some channel must lead, for each that none does
_LEAST_FRAMES = 30  # that a channel must lead, to hold anybody
_ECHO_FRAMES = 15  # crosstalk comes late, and dies away


class Lane(NamedTuple):
    channel: int  # from 1, or `MIXED`
    samples: Array
    open: Array | None = None  # (T,): the frames that are more than crosstalk


def lanes_of(mixed: Array, channels: Array | None) -> list[Lane]:
    """Of (C, n) samples at `RATE`, and their mix."""
    whole = [Lane(MIXED, mixed)]
    if channels is None or len(channels) < 2 or channels.shape[1] < _LEAST_FRAMES * HOP:
        return whole
    if len(sources := _sources(channels)) < 2:
        return whole
    signals = np.array([Mixer(None).mono(channels[members]) for members in sources])
    frames = signals[:, : signals.shape[1] // HOP * HOP].reshape(len(signals), -1, HOP)
    powers = np.array([np.convolve(p, np.ones(5) / 5, "same") for p in frames.var(axis=2)]) + 1e-14
    floors, peaks = np.quantile(powers, [0.1, 0.99], axis=1, keepdims=True)
    loud = powers > np.maximum(10 * floors, peaks / 300)
    leads = loud & (powers > _LEAD * np.sort(powers, axis=0)[-2])
    held = np.flatnonzero(leads.sum(axis=1) >= _LEAST_FRAMES)
    unled = loud.any(axis=0) & ~leads.any(axis=0)
    if not len(held) or _ISOLATED * unled.sum() > leads.sum() or _is_shared(frames[held][:, unled]):
        return whole
    if len(held) == 1:
        return [Lane(sources[held[0]][0] + 1, mixed)]
    lanes, echoes = [], np.array([sliding_max(row, _ECHO_FRAMES) for row in powers])
    for i in held:
        leaks = (np.median((powers[i] / powers[j])[leads[j]]) * echoes[j] for j in held if j != i)
        own = leads[i] | (powers[i] > 4 * (sum(leaks) + floors[i] + peaks[i] / 3e4))
        gate = near(own & (near(own, 10) > 6), 12) > 0
        gains = np.interp(np.arange(len(mixed)) / HOP, np.arange(len(gate)), near(gate, 2) / 5)
        lanes.append(Lane(sources[i][0] + 1, signals[i] * (gains + 1e-3).astype(np.float32), gate))
    return lanes


def sliding_max(values: Array, reach: int) -> Array:
    """(T,): the greatest within `reach` of each."""
    widest, width = np.pad(values, reach, "edge"), 1
    while width <= 2 * reach:
        step = min(width, 2 * reach + 1 - width)
        widest, width = np.maximum(widest[step:], widest[:-step]), width + step
    return widest


def _sources(channels: Array) -> list[list[int]]:
    """Channels that repeat each other at one level are one, as a stereo track's often do."""
    products = channels @ channels.T
    powers, groups = products.diagonal(), list[list[int]]()
    for i in range(len(channels)):
        for group in groups:
            if 2 * abs(products[i, group[0]]) >= _COPY * (powers[i] + powers[group[0]]):
                group.append(i)
                break
        else:
            groups.append([i])
    return groups


def _is_shared(frames: Array) -> bool:
    """Whether (C, T, HOP) frames that no channel leads are a voice in the middle, not overlap."""
    if len(frames) < 2 or frames.shape[1] < 2 * FRAME_RATE:
        return False
    return bool(
        (abs(np.corrcoef(frames.reshape(len(frames), -1))) - np.eye(len(frames))).max() > 0.8
    )
