"""The job of a finished output, as a function of one request. Nothing here imports Beam."""
