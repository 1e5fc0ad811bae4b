"""One fit, from parameters and tables to a `FitResult`."""
