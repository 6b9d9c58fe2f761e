"""Shard formats, the manifest, and putting a finished output in place."""
