"""Finished fits as typed, immutable data."""
