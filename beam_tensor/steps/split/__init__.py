"""Dividing rows into named splits: by a hash, by count, by the last events of each key, or by time."""
