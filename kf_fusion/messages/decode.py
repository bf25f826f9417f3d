"""The one decoder, for the node and for bags: message bytes to checked measurement records."""

import math
from typing import NamedTuple

import numpy as np

from kf_fusion.fusion.algebra import (
    NO_ROTATION,
    apply,
    compose,
    exp,
    inverse,
    log,
    put_quaternion,
    put_vector,
    quaternion,
    rotation,
    scale,
    subtract,
    vector,
)
from kf_fusion.fusion.layouts import ABSENT, Prefix
from kf_fusion.fusion.records import NEVER, SECOND, UNMEASURED, Noise, Verdict
from kf_fusion.fusion.sensors import SENSOR_TYPES
from kf_fusion.kalman.arrays import Array, Record, Records
from kf_fusion.kalman.compiled import entry_point, kernel
from kf_fusion.messages.cdr import (
    PREAMBLE,
    Bytes,
    Header,
    frame_key,
    read_floats,
    read_header,
    skip_string,
)

# A twist made from two poses is put behind the floats of the longest message.
STEP_AT = max(layout.floats for kind in SENSOR_TYPES.values() for layout in kind.layouts)
BODY_FLOATS = STEP_AT + 6
LONGEST_STEP = 2 * SECOND  # between poses that still give a velocity
NO_FIX = 255  # NavSatStatus -1, as a byte
LEAST_VARIANCE = 1e-12
HALF = math.sqrt(0.5)
NED_TO_ENU = (HALF, HALF, 0.0, 0.0)

SOURCE = np.dtype(
    [
        ("prefix", "i8"),
        ("floats", "i8"),
        ("first_rule", "i8"),
        ("end_rule", "i8"),
        ("time_offset", "i8"),
        ("stamp_on_arrival", "?"),
        ("is_mounted", "?"),
        ("is_ned", "?"),
        ("twist_in_world", "?"),  # so the message's own orientation must turn it
        ("uses_steps", "?"),  # its twist comes from successive poses
        ("twist_at", "i8"),  # of a twist beside the pose, which is used if filled in; or ABSENT
        ("has_twist", "?"),  # it has been other than zero
        ("has_moved", "?"),  # the pose has changed
        ("names_frame", "?"),
        ("frame_key", "i8"),  # of the frame that its mount is for
        ("other_frame_in", "i8"),  # a message of the last batch in another frame, or ABSENT
        ("last_stamp", "i8"),
        ("last_pose", "f8", 7),
    ],
    align=True,
)

# How to make one channel's record from a source's floats.
RULE = np.dtype(
    [
        ("channel", "i8"),
        ("at", "i8"),
        ("step_at", "i8"),
        ("covariance_at", "i8"),
        ("row_length", "i8"),
        ("is_quaternion", "?"),
        ("is_geodetic", "?"),
        ("minus_one_is_absent", "?"),
        ("limit", "f8"),
        ("axes", "i8", 3),  # the message's axis for each of ours
        ("scale", "f8", 3),
        ("fused", "u1", 3),
        ("configured", "f8", 3),  # variance; 0 where there is none
        ("default", "f8", 3),
    ],
    align=True,
)


class Batch(NamedTuple):
    """Messages in order of arrival."""

    data: Bytes  # all of them, end to end
    lengths: Records
    sources: Records
    arrivals: Records


@entry_point
def decode(
    batch: Batch,
    sources: Records,
    rules: Records,
    scratch: tuple[Array, Bytes],
    out: Records,
    fixes: Records,
) -> tuple[int, int, int]:
    """Fill `out`, and list in `fixes` which of its records hold a latitude and longitude.

    Return the length of each, and the count of messages in another frame.
    """
    body, body_bytes = scratch  # the same memory
    count, geodetic, strays, start = 0, 0, 0, 0
    for i in range(len(batch.lengths)):
        data = batch.data[start : start + batch.lengths[i]]
        start += batch.lengths[i]
        source, arrival = sources[batch.sources[i]], batch.arrivals[i]
        header = read_header(data, PREAMBLE, source.prefix, source.floats)
        stamp, verdict = arrival, Verdict.MALFORMED
        if header.end <= len(data) and is_in_other_frame(source, data, header):
            verdict, source.other_frame_in = Verdict.NO_MOUNT, i
            strays += 1
            read_floats(body_bytes, data, header.floats_at, source.floats)
        elif header.end <= len(data):
            read_floats(body_bytes, data, header.floats_at, source.floats)
            stamp = max(arrival, source.last_stamp + 1) if source.stamp_on_arrival else header.stamp
            verdict = Verdict.FUSED if source.is_mounted else Verdict.NO_MOUNT
            if source.prefix == Prefix.FIX_STATUS.value:
                if data[header.child_at] == NO_FIX or (body[0] == 0.0 and body[1] == 0.0):
                    verdict = Verdict.NO_FIX
                if data[header.end - 1] == 0:  # the covariance type is unknown
                    body[3:12] = 0.0
            stamp, has_twist = derive_twist(source, body, stamp)
            if not has_twist and verdict == Verdict.FUSED:
                verdict = Verdict.UNUSED
            stamp += source.time_offset

        for r in range(source.first_rule, source.end_rule):
            rule, m = rules[r], out[count]
            m.stamp, m.arrival, m.channel = stamp, arrival, rule.channel
            m.verdict, m.noise, m.reported = verdict.value, Noise.STATED.value, False
            if verdict == Verdict.MALFORMED or verdict == Verdict.NO_FIX:
                count += 1
            elif read_covariance(m, rule, body) and read_value(m, rule, source, body):
                if rule.is_geodetic and m.verdict == Verdict.FUSED.value:
                    fixes[geodetic] = count
                    geodetic += 1
                count += 1
    return count, geodetic, strays


@kernel
def is_in_other_frame(source: Record, data: Bytes, header: Header) -> bool:
    if not source.names_frame:
        return False
    at = header.child_at if source.prefix == Prefix.CHILD_FRAME.value else header.frame_at
    key = frame_key(data[at + 4 : skip_string(data, at)])
    return key != 0 and key != source.frame_key


@kernel
def derive_twist(source: Record, body: Array, stamp: int) -> tuple[int, bool]:
    """Bring a twist into the sensor's frame, or make one. Return its stamp and if there is one."""
    before, source.last_stamp = source.last_stamp, stamp
    if source.twist_at != ABSENT:
        is_stated = body[source.twist_at + 6] > 0.0  # so a twist of zero may mean standstill
        for i in range(source.twist_at, source.twist_at + 6):
            source.has_twist |= abs(body[i]) > 0.0
        for i in range(6):
            source.has_moved |= before != NEVER and body[i] != source.last_pose[i]
        source.uses_steps = not source.has_twist and (source.has_moved or not is_stated)
        if source.twist_in_world:
            to_sensor = rotation(inverse(quaternion(body, 3)))
            put_vector(body, source.twist_at, apply(to_sensor, vector(body, source.twist_at)))
    elif not source.uses_steps:
        return stamp, True

    position = vector(body, 0)
    attitude = quaternion(body, 3) if body[3:7].any() else NO_ROTATION
    last_position, last_attitude = vector(source.last_pose, 0), quaternion(source.last_pose, 3)
    put_vector(source.last_pose, 0, position)
    put_quaternion(source.last_pose, 3, attitude)
    if not source.uses_steps:
        return stamp, True
    if before == NEVER or not 0 < stamp - before <= LONGEST_STEP:
        body[STEP_AT:] = 0.0
        return stamp, False
    per_second = SECOND / (stamp - before)
    turn = log(compose(inverse(last_attitude), attitude))
    halfway = compose(last_attitude, exp(scale(turn, 0.5)))
    travel = apply(rotation(inverse(halfway)), subtract(position, last_position))
    put_vector(body, STEP_AT, scale(travel, per_second))
    put_vector(body, STEP_AT + 3, scale(turn, per_second))
    return (before + stamp) // 2, True


@kernel
def read_covariance(m: Record, rule: Record, body: Array) -> bool:
    """Return whether any axis is measured."""
    at, C = rule.covariance_at, m.covariance
    if rule.minus_one_is_absent and body[at] == -1.0:
        return False
    measured, all_stated = False, True
    for i in range(3):
        stated = body[at + rule.axes[i] * (rule.row_length + 1)] if at != ABSENT else 0.0
        variance = max(stated * rule.scale[i] ** 2, LEAST_VARIANCE)
        if not rule.fused[i] or (stated >= UNMEASURED and not rule.configured[i]):
            variance = UNMEASURED
        elif rule.configured[i]:
            variance, all_stated = rule.configured[i], False
        elif not stated > 0.0:
            variance, all_stated = rule.default[i], False
            m.noise = max(m.noise, (Noise.UNSTATED if stated == 0.0 else Noise.INVALID).value)
        C[i, i] = min(variance, UNMEASURED)
        measured |= variance < UNMEASURED

    correlation = 0.0
    for i in range(3):
        for j in range(i):
            C[i, j] = 0.0
            if all_stated and max(C[i, i], C[j, j]) < UNMEASURED:
                stated = body[at + rule.axes[i] * rule.row_length + rule.axes[j]]
                C[i, j] = stated * rule.scale[i] * rule.scale[j]
                correlation += C[i, j] ** 2 / (C[i, i] * C[j, j])
            C[j, i] = C[i, j]
    triple = C[1, 0] * C[2, 0] * C[2, 1] / (C[0, 0] * C[1, 1] * C[2, 2])
    if not (correlation < 3.0 and 1.0 - correlation + 2.0 * triple > 1e-6):  # not positive definite
        C[0, 1] = C[1, 0] = C[0, 2] = C[2, 0] = C[1, 2] = C[2, 1] = 0.0
        m.noise = Noise.INVALID.value
    return measured


@kernel
def read_value(m: Record, rule: Record, source: Record, body: Array) -> bool:
    """Return whether the quantity is present. A bad value leaves the verdict INVALID."""
    at = rule.step_at if source.uses_steps else rule.at
    valid = True
    if rule.is_quaternion:
        q = quaternion(body, at)
        valid = 0.25 < q[0] ** 2 + q[1] ** 2 + q[2] ** 2 + q[3] ** 2 < 4.0
        put_quaternion(m.value, 0, compose(NED_TO_ENU if source.is_ned else NO_ROTATION, q))
    elif rule.is_geodetic:
        put_vector(m.value, 0, vector(body, at))
        valid = abs(body[at]) <= 90.0 and abs(body[at + 1]) <= 360.0
        if not abs(body[at + 2]) < 1e5:  # no altitude
            m.value[2] = math.nan
            if rule.fused[2]:
                return False
    else:
        for i in range(3):
            measured = m.covariance[i, i] < UNMEASURED
            m.value[i] = body[at + rule.axes[i]] * rule.scale[i] if measured else 0.0
            valid &= abs(m.value[i]) <= rule.limit
    if not valid:
        m.verdict = Verdict.INVALID.value
    return True
