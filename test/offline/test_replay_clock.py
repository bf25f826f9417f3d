"""Bags whose clocks are not simple."""

import numpy as np
import pytest
from offline.bags import CONFIG, SENSORS, rows_of, short_drive

from kf_fusion.fusion.records import SECOND
from kf_fusion.sim.cdr import serialise_clock
from kf_fusion.sim.drive import DATUM, EPOCH_NS
from kf_fusion.sim.sensors import Gps

START = 100 * SECOND  # of simulated time
HOUR = 3600 * SECOND
AT_DATUM = ("--datum", *DATUM)
TOPICS = ["/imu/data", "/wheel/odom", "/gps/fix"]
clocks = pytest.mark.parametrize("pace", [None, 0.5], ids=["wall time", "simulated time"])


def with_clock(rows, rate):
    period = SECOND // rate
    ticks = range(rows[0][2], rows[-1][2] + period, period)
    clock = [("/clock", "rosgraph_msgs/msg/Clock", t, serialise_clock(t)) for t in ticks]
    return sorted(clock + rows, key=lambda row: row[2])


def in_wall_time(rows, pace, start=EPOCH_NS):
    if pace is None:
        return rows
    return [(a, b, start + round((t - rows[0][2]) / pace), data) for a, b, t, data in rows]


def assert_alike(result, expected):
    """One timeline over the same span, give or take a tick of a 10 Hz clock, and the same end."""
    ours, theirs = result.table, expected.table
    np.testing.assert_allclose(np.diff(ours["t"]), 0.02, atol=1e-6)
    assert ours["t"][[0, -1]] == pytest.approx(theirs["t"][[0, -1]], abs=0.11)
    end = min(ours["t"][-1], theirs["t"][-1])
    apart = [
        np.interp(end, ours["t"], ours[a]) - np.interp(end, theirs["t"], theirs[a]) for a in "xy"
    ]
    assert np.hypot(*apart) < 0.15


@pytest.mark.parametrize("rate", [None, 1, 10, 200])
@pytest.mark.parametrize("pace", [0.2, 1.0, 5.0])
def test_simulated_stamps_recorded_in_wall_time(replay, pace, rate):
    rows = rows_of(short_drive(epoch=START))
    result = replay(in_wall_time(with_clock(rows, rate) if rate else rows, pace))
    assert "WARNING" not in result.summary
    assert_alike(result, replay(rows))


@pytest.mark.parametrize("pace", [0.5, 0.97, 1.03, 3.0])
def test_clocks_that_start_together_and_part(replay, pace):
    drive = short_drive(20.0)
    result = replay(in_wall_time(rows_of(drive), pace), *AT_DATUM)
    assert "WARNING" not in result.summary
    assert result.error(drive) < 1.0


def test_a_lone_slow_sensor_at_another_pace(replay):
    drive = short_drive(40.0, (Gps(rate=0.5),), epoch=START)
    result = replay(in_wall_time(rows_of(drive), 0.25), *AT_DATUM)
    assert "WARNING" not in result.summary
    assert result.table["t"][[0, -1]].tolist() == [100.0, 138.0]


@pytest.mark.parametrize("rate", [None, 100])
def test_a_bag_that_loops_restarts_once_a_loop(replay, rate):
    rows = rows_of(short_drive(epoch=START))
    rows = with_clock(rows, rate) if rate else rows
    looped = [r for i in range(3) for r in in_wall_time(rows, 1.0, EPOCH_NS + i * 11 * SECOND)]
    result = replay(looped, *AT_DATUM)
    table = result.table
    ends = table[[*np.flatnonzero(np.diff(table["t"]) <= 0), -1]]
    assert len(ends) == 3
    assert "restarts after the clock jumped back: 2" in result.summary
    # Without /clock, a new loop begins only once every sensor has shown it.
    assert np.hypot(np.ptp(ends["x"]), np.ptp(ends["y"])) <= (0.0 if rate else 1.5)


@clocks
@pytest.mark.parametrize("index", [0, 1, 30])
@pytest.mark.parametrize("stray", [HOUR, 8 * SECOND, -20 * SECOND, None])
def test_one_stray_stamp_costs_only_its_message(replay, pace, index, stray):
    drive = short_drive(4.0, epoch=START)
    imu = drive.streams["/imu/data"]
    imu.stamps[index] = imu.stamps[index] + stray if stray else 0
    result = replay(in_wall_time(rows_of(drive), pace))
    assert ("1 in future" if stray and stray > 0 else "1 too old") in result.summary
    assert result.summary.count("WARNING") == 1
    assert_alike(result, replay(rows_of(short_drive(4.0, epoch=START))))


@clocks
@pytest.mark.parametrize("topic", TOPICS)
@pytest.mark.parametrize("since", [0.0, 4.0])
def test_a_sensor_three_seconds_ahead_is_named_and_does_not_take_the_clock(
    replay, pace, topic, since
):
    drive = short_drive(epoch=START)
    stream = drive.streams[topic]
    stream.stamps[stream.seconds >= since] += 3 * SECOND
    result = replay(in_wall_time(rows_of(drive), pace))
    (warning,) = [line for line in result.summary.splitlines() if "the clock" in line]
    assert float(warning.split("time_offset: ")[1].split()[0]) == pytest.approx(-3, abs=0.15)
    assert f"sensors.{topic.split('/')[1]}" in warning
    assert result.table["t"][[0, -1]] == pytest.approx([100, 110], abs=0.1)


def test_a_sensor_that_is_ahead_and_speaks_alone_at_first_loses_the_clock(replay):
    drive = short_drive(20.0)
    drive.streams["/imu/data"].stamps += 30 * SECOND
    for topic in TOPICS[1:]:
        drive.streams[topic].keep(drive.streams[topic].seconds > 4.0)
    assert replay(rows_of(drive), *AT_DATUM).error(drive) < 1.5


def test_a_time_offset_mends_a_clock_that_is_ahead(replay):
    drive = short_drive()
    expected = replay(rows_of(drive)).lines
    drive.streams["/imu/data"].stamps += 3 * SECOND
    config = CONFIG.replace("imu/data", "imu/data, time_offset: -3.0")
    assert replay(rows_of(drive), config=config).lines == expected


@clocks
def test_stamps_that_are_all_zero_are_named_and_receive_time_mends_them(replay, pace):
    drive = short_drive(epoch=START)
    expected = replay(rows_of(drive))
    drive.streams["/imu/data"].stamps[:] = 0
    rows = in_wall_time(rows_of(drive), pace)
    assert "sensors.imu.stamp: receive" in replay(rows).summary
    mended = replay(rows, config=CONFIG.replace("imu/data", "imu/data, stamp: receive"))
    assert "WARNING" not in mended.summary
    assert_alike(mended, expected)


def test_receive_time_serves_when_no_sensor_has_stamps(replay):
    drive = short_drive(sensors=SENSORS[:1])
    expected = replay(rows_of(drive)).lines
    drive.streams["/imu/data"].stamps[:] = 0
    config = CONFIG.split("      wheels")[0].replace("imu/data", "imu/data, stamp: receive")
    assert replay(rows_of(drive), config=config).lines == expected


@pytest.mark.parametrize("pace", [None, 1.0])
def test_a_recorder_that_stalls_or_a_simulation_that_pauses_adds_no_time(replay, pace):
    rows = rows_of(short_drive(epoch=START))
    paused = in_wall_time(rows, pace)
    paused[400:] = [(a, b, t + 30 * SECOND, data) for a, b, t, data in paused[400:]]
    assert_alike(replay(paused), replay(rows))


@clocks
@pytest.mark.parametrize(("silence", "rows"), [(100, 5500), (300_000_000, 500)])
def test_a_long_silence(replay, pace, silence, rows):
    drive = short_drive(epoch=START)
    for stream in drive.streams.values():
        stream.stamps[stream.seconds >= 5.0] += silence * SECOND
        stream.arrivals[stream.seconds >= 5.0] += silence * SECOND
    table = replay(in_wall_time(rows_of(drive), pace)).table
    assert len(table) == pytest.approx(rows, abs=60)
    assert table["t"][-1] == pytest.approx(110 + silence, abs=0.1)
    assert (np.diff(table["t"]) > 0).all()
    assert np.isfinite(table.tolist()).all()
