"""Which variables a fit depends on, and how."""
