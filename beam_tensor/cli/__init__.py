"""The `beam-tensor` command."""
