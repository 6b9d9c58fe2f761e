"""A job file, checked and turned into a plan."""
