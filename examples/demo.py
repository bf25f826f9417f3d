"""Start the node, play it a simulated drive over DDS, and compare its output with the truth."""

import contextlib
import sys
from pathlib import Path

import numpy as np
import pymap3d

from kf_fusion.ros.player import Player, Recording, with_clock
from kf_fusion.ros.sandbox import NodeProcess, private_domain
from kf_fusion.sim.drive import Drive, simulate
from kf_fusion.sim.sensors import Gps, Imu, Wheels

CONFIG = Path(__file__).parent.parent / "config" / "default.yaml"
SENSORS = (Imu(gyro_bias=(0.0, 0.0, 0.005)), Wheels(scale=1.03), Gps(noise=1.5))
DURATION = 90.0  # s
OUTAGE = (60.0, 75.0)  # s without GPS
LONGEST_START = 600.0  # s; the first start compiles


def run_node(drive: Drive) -> Recording:
    """What the node publishes on odometry/global."""
    arguments = ["--params-file", str(CONFIG), "-p", "use_sim_time:=true"]
    arguments += ["-p", f"datum:={list(drive.datum)}"]  # the origin of the truth
    with private_domain() as domain, contextlib.closing(Player(domain)) as player:
        node = NodeProcess(domain, arguments)
        try:
            player.advertise({topic: stream.msgtype for topic, stream in drive.streams.items()})
            player.advertise({"/clock": "rosgraph_msgs/msg/Clock"})
            player.advertise({"/tf_static": "tf2_msgs/msg/TFMessage"})
            player.publishers["/tf_static"].publish(drive.static_transforms())
            output = player.record("/odometry/global", "nav_msgs/msg/Odometry")
            print("Starting the node. The first start compiles it, which takes up to a minute.")
            player.wait_for(node.is_ready, LONGEST_START)
            player.connect()
            print(f"Playing a {DURATION:.0f} s drive: IMU, wheels 3% off, GPS with 1.5 m of noise.")
            player.play_in_step(with_clock(drive.messages()), output)
        finally:
            node.stop()
            print(*node.log, sep="\n")
    return output


def print_errors(drive: Drive, output: Recording) -> None:
    stamps = np.array([output.stamp(index) for index in range(len(output))])
    points = [output[index].pose.pose.position for index in range(len(output))]
    truth = drive.truth(stamps).position[:, :2]
    fused_errors = np.linalg.norm([(point.x, point.y) for point in points] - truth, axis=1)

    fixes = drive.streams[Gps.topic]
    geodetic = (fixes.fields[name] for name in ("latitude", "longitude", "altitude"))
    places = np.transpose(pymap3d.geodetic2enu(*geodetic, *drive.datum))
    gps_errors = np.linalg.norm((places - drive.truth(fixes.stamps).position)[:, :2], axis=1)

    seconds = (stamps - drive.epoch) / 1e9
    is_blind = (seconds > OUTAGE[0]) & (seconds < OUTAGE[1])
    print(f"\n{'Horizontal error':<32}{'RMSE':>8}{'95%':>10}{'poses':>8}")
    for name, errors in (
        ("raw GPS", gps_errors),
        ("kf_fusion", fused_errors),
        (f"kf_fusion, {OUTAGE[1] - OUTAGE[0]:.0f} s without GPS", fused_errors[is_blind]),
    ):
        rmse, most = np.sqrt(np.mean(errors**2)), np.percentile(errors, 95)
        print(f"{name:<32}{rmse:6.2f} m{most:8.2f} m{len(errors):8}")


def main() -> int:
    drive = simulate(duration=DURATION, sensors=SENSORS)
    fixes = drive.streams[Gps.topic]
    fixes.keep((fixes.seconds <= OUTAGE[0]) | (fixes.seconds >= OUTAGE[1]))
    try:
        print_errors(drive, run_node(drive))
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
