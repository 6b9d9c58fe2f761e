"""The operators, on NumPy arrays."""
