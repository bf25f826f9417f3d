"""Plays a bag over DDS in place of `ros2 bag play`, which the ROS wheels lack.

It takes the options that rosbag2 has in both Humble and Jazzy.
"""

import argparse
import contextlib
import os
from pathlib import Path

from kf_fusion.offline.bags.bag import Bag
from kf_fusion.ros.player import Player, with_clock

parser = argparse.ArgumentParser()
parser.add_argument("command", choices=["bag"])
parser.add_argument("verb", choices=["play"])
parser.add_argument("bag_path", type=Path)
parser.add_argument("--rate", type=float, default=1.0)
parser.add_argument("--delay", type=float, default=0.0)
parser.add_argument("--clock", type=float, nargs="?", const=40, required=True)
parser.add_argument("--disable-keyboard-controls", action="store_true")

if __name__ == "__main__":
    options = parser.parse_args()
    domain = int(os.environ["ROS_DOMAIN_ID"])
    with Bag(options.bag_path) as bag, contextlib.closing(Player(domain)) as player:
        player.advertise({name: topic.message_type for name, topic in bag.topics.items()})
        player.advertise({"/clock": "rosgraph_msgs/msg/Clock"})
        output = player.record("/odometry/filtered", "nav_msgs/msg/Odometry")
        player.connect()
        player.play(with_clock(list(bag.messages(bag.topics)), options.clock), options.rate)
        player.wait_for(lambda: len(output))
        print("the node's last stamp:", output.stamp(-1), flush=True)
