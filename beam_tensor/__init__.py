"""Ragged sequences to training-ready tensors, on Apache Beam."""
