"""Gazebo: finding it, and relaying its topics where ros_gz_bridge is not installed."""
