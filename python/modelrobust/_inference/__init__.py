"""Intervals and tests from the core's variances."""
