"""Replay's clock: what the node's own would have read as each message came in."""

import numpy as np

from kf_fusion.fusion.records import SECOND
from kf_fusion.kalman.arrays import Records

SAME_CLOCK = SECOND  # sensors whose stamps agree within this share a clock
PROMPT = (-SECOND // 20, SECOND // 4)  # delays that show a sensor to share the recorder's clock


def from_clock_topic(stamps: Records, is_clock: Records, before: int | None) -> Records:
    """The last /clock value at each message; before the first one, that one."""
    known = np.concatenate([[stamps[is_clock][0] if before is None else before], stamps[is_clock]])
    return known[np.cumsum(is_clock)]


def from_stamps(stamps: Records, received: Records, sources: Records) -> Records:
    """Follow the clock that most sensors agree on. A stamp of zero says nothing.

    Where that is the recorder's clock, receive times are exact. Otherwise, as with simulated
    stamps in a bag recorded in wall time, a running median of the stamps stands in.
    """
    delays = {
        source: (received - stamps)[(sources == source) & (stamps > 0)]
        for source in np.unique(sources[stamps > 0])
    }
    usual = {source: np.median(delay) for source, delay in delays.items()}
    groups = [[s for s in usual if abs(usual[s] - centre) < SAME_CLOCK] for centre in usual.values()]

    def is_prompt(group: list[int]) -> bool:
        parts = [np.array_split(delays[source], min(4, len(delays[source]))) for source in group]
        return any(all(PROMPT[0] <= np.median(p) <= PROMPT[1] for p in part) for part in parts)

    def support(group: list[int]) -> tuple[int, bool, int]:
        return len(group), is_prompt(group), sum(len(delays[source]) for source in group)

    trusted = max(groups, key=support, default=[])
    if not trusted or is_prompt(trusted):
        return received
    telling = np.isin(sources, trusted) & (stamps > 0)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(stamps[telling], 2, "reflect"), 5)
    return np.sort(windows)[:, 2][np.maximum(np.cumsum(telling) - 1, 0)]
