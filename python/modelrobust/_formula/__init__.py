"""From variables and a model to the columns and powers that the core fits."""
