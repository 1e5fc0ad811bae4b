"""Conversion of input arrays and tables to float64 columns."""
