"""The robot's estimator: measurement records in, estimates and outcomes out. No clock, no I/O."""
