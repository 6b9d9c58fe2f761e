"""Running a job on all the cores of one machine."""
