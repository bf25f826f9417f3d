"""Between serialised ROS messages and the estimator's records."""
