"""Finding input files, planning how to read them, and reading them in bounded pieces."""
