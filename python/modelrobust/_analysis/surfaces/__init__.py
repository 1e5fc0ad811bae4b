"""Derivatives, stationary points and optima of a fitted surface."""
