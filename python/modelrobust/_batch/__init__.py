"""Many fits at once: one per group of rows, or one per response."""
