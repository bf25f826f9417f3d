"""Work on recordings. Nothing here needs ROS.

`bags/` reads the files, and `feed/` hands their messages to the estimator. The commands build on
those: `replay/` (with `smooth/` and `report/`), `check/`, `tune/` and `allan`. `migration/` is
`import-rl`.
"""
