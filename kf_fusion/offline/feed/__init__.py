"""A bag's messages as the node would have met them: by sensor, on a clock, between ticks."""
