"""Timings, each beside a baseline from the same run. `make bench` prints them."""
