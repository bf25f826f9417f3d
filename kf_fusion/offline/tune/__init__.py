"""`kf_fusion tune`: fit a config to recordings. docs/tune.md gives the method."""
