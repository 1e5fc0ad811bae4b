"""Quantiles of a new observation."""
