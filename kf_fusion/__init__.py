"""Kalman-filter fusion of IMU, GPS and odometry for ROS 2."""
