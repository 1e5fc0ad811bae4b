"""What to fit: checked parameters, training columns and the specification for the core."""
