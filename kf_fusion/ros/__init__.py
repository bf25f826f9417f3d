"""The node: a thin adapter between ROS topics and the pipeline."""
