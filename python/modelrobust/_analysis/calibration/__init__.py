"""Inverse prediction, effective doses, relative potency and detection limits."""
