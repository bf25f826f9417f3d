"""Work on recordings. Nothing here needs ROS."""
