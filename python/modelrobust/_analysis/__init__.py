"""What can be asked of a finished fit: its uncertainty, its faults, its optimum, its inverse."""
