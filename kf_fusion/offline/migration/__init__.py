"""`import-rl`: from robot_localization's parameter files to a config."""
