"""Synthetic drives with known truth. Shares no code with the estimator that it is used to judge."""
