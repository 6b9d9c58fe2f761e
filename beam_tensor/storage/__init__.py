"""Planning reads, shard formats, the manifest and the loader."""
