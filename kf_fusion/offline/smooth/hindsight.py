"""What a causal pass learns too late: the pose at the start, and the truth behind each reset."""

import dataclasses
import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kf_fusion.config.parameters import InitialPose
from kf_fusion.fusion.algebra import euler
from kf_fusion.fusion.alignment import UNKNOWN_YAW_VARIANCE
from kf_fusion.fusion.records import ESTIMATE, NEVER, OUTCOME, SECOND, UNMEASURED, Verdict
from kf_fusion.fusion.sensors.gps import OVERRATED, YOUNG
from kf_fusion.kalman.arrays import Array, Records
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.offline.feed.playback import play
from kf_fusion.offline.feed.recording import Chunk

KNOT_RATE = 4.0  # Hz, of smoothed states; between them the path is shaped by dead reckoning
# The start is given only as a point to linearise about, so that no data count twice.
START_SIGMA = 300.0  # m
START_YAW_SIGMA = 0.25  # rad
SHARP_YAW = 0.1  # rad
BRIEF = 60 * SECOND  # fixes that held for less, and are far outlasted by the next, were false
OUTLASTED = 3.0
ACROSS = 0.2  # of a jump: its uncertainty in other directions


class Jump(NamedTuple):
    """The fixes moved by `offset` at some time in a span, and stayed there."""

    start: int
    end: int
    offset: Array  # m, east and north


class Falsehood(NamedTuple):
    channels: list[int]
    start: int
    end: int


class Overrating(NamedTuple):
    """The first fixes stated a variance that later ones showed to be too small by this factor."""

    channel: int
    start: int
    factor: float


class Hindsight(NamedTuple):
    initial_pose: InitialPose
    jumps: list[Jump]
    falsehoods: list[Falsehood]
    overratings: list[Overrating]

    def review(self, records: Records) -> Records:
        """Drop false fixes, and weigh the first ones by what came after."""
        for channels, start, end in self.falsehoods:
            during = (records["stamp"] > start) & (records["stamp"] < end)
            records = records[~(during & np.isin(records["channel"], channels))]
        for channel, start, factor in self.overratings:
            own = np.flatnonzero(records["channel"] == channel)
            # It fades, as the filter learns the same for itself.
            left = np.clip(1.0 - (records["stamp"][own] - start) / (YOUNG * SECOND), 0.0, 1.0)
            records["covariance"][own, :2, :2] *= (factor**left)[:, None, None]
        return records

    def jump_noise(self, before: int, now: int) -> Array:
        """The covariance to add to east and north, so that each jump is spread over its span."""
        noise = np.zeros((2, 2))
        for start, end, offset in self.jumps:
            if (overlap := min(end, now) - max(start, before)) > 0:
                spread = np.outer(offset, offset) + ACROSS**2 * (offset @ offset) * np.eye(2)
                noise += spread * overlap / (end - start)
        return noise


def look_ahead(pipeline: Pipeline, chunks: Iterable[Chunk]) -> Hindsight:
    pipeline.restart()
    channels = pipeline.estimator.plan.channels
    positions = [i for i, channel in enumerate(channels) if channel.part.name == "position"]
    track, fixes = [], [np.empty(0, OUTCOME)]
    for estimates, outcomes in play(pipeline, chunks):
        track += list(estimates)
        tested = outcomes["verdict"] <= Verdict.STOPPED
        fixes.append(outcomes[tested & np.isin(outcomes["channel"], positions)])
    every_fix = np.concatenate(fixes, dtype=OUTCOME)

    jumps, falsehoods = [], []
    for index in positions:
        own = [i for i, c in enumerate(channels) if c.sensor == channels[index].sensor]
        real, false = review_resets(
            np.sort(every_fix[every_fix["channel"] == index], order="stamp")
        )
        jumps += real
        falsehoods += [Falsehood(own, start, end) for start, end in false]
    trusted_from = max((end for _, start, end in falsehoods if start == NEVER), default=NEVER)
    resets = every_fix["stamp"][every_fix["verdict"] == Verdict.RESET]
    if trusted_from != NEVER:
        trusted_from = resets[resets >= trusted_from].min()
    placed = [
        e for e in track if e["stamp"] > trusted_from and e["pose_covariance"][0, 0] < UNMEASURED
    ]
    if not placed:
        return Hindsight(pipeline.config.initial_pose, jumps, falsehoods, [])
    factor = find_overrating(placed, every_fix["stamp"][every_fix["verdict"] <= Verdict.RESET])
    factor = 1.0 if pipeline.config.initial_pose.position else factor
    overratings = [
        Overrating(i, placed[0]["stamp"], factor) for i in positions if factor > OVERRATED
    ]
    start = find_start(pipeline.config.initial_pose, placed)
    return Hindsight(start, jumps, falsehoods, overratings)


def find_overrating(placed: list[np.void], fused_at: Records) -> float:
    """The variance of the position while fixes come in the first minute, over that at the first."""
    young = np.array(placed[: round(YOUNG * KNOT_RATE)], ESTIMATE)
    variances = young["pose_covariance"][:, 0, 0] + young["pose_covariance"][:, 1, 1]
    after_fixes = np.searchsorted(young["stamp"], fused_at[fused_at >= young["stamp"][0]])
    later = variances[after_fixes[after_fixes < len(young)]]
    return float(np.median(later) / variances[0]) if len(later) else 1.0


def review_resets(fixes: Records) -> tuple[list[Jump], list[tuple[int, int]]]:
    """Sort one sensor's resets into jumps that lasted, and spans of false fixes."""
    stamps, verdicts = fixes["stamp"].tolist(), fixes["verdict"]
    used = np.flatnonzero(verdicts <= Verdict.RESET)
    resets = [
        Jump(stamps[last], stamps[last + 1], fixes["innovation"][reset - 1, :2])
        for last, reset in itertools.pairwise(used)
        if verdicts[reset] == Verdict.RESET and reset > last + 1
    ]
    jumps: list[Jump] = []
    false = []
    for index, jump in enumerate(resets):
        held = jump.start - (
            jumps[-1].end if jumps else resets[index - 1].end if index else stamps[0]
        )
        next_held = (resets[index + 1].start if index + 1 < len(resets) else stamps[-1]) - jump.end
        if held > BRIEF or next_held < OUTLASTED * held:
            jumps.append(jump)
        elif jumps:
            before = jumps.pop()
            false.append((before.start, jump.end))
            jumps.append(Jump(before.start, jump.end, before.offset + jump.offset))
        else:
            false.append((NEVER, jump.end))
    return jumps, false


def find_start(given: InitialPose, placed: list[np.void]) -> InitialPose:
    """`odom` starts at the robot, so `map -> odom` at a later time says where that was."""
    best = min(placed, key=lambda e: max(e["pose_covariance"][5, 5], SHARP_YAW**2))
    if given.position or math.isclose(best["pose_covariance"][5, 5], UNKNOWN_YAW_VARIANCE):
        return given
    position, yaw = tuple(best["origin_position"].tolist()), euler(best["origin_orientation"])[2]
    found = InitialPose(position, START_SIGMA, yaw, START_YAW_SIGMA)
    return (
        found
        if given.yaw is None
        else dataclasses.replace(given, position=found.position, position_sigma=START_SIGMA)
    )
