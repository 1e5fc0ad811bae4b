"""Residuals, tests and the summary of a fit."""
