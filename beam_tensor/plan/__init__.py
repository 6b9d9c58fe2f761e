"""A job as a value: a graph of operations that can be described, rewritten and run without Beam."""
