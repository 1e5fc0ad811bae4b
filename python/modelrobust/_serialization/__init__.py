"""Fits as plain data, in files."""
