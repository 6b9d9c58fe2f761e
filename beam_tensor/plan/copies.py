"""Following the copies that a step makes of a row, so that a later `Split` cannot put them on different sides."""

from dataclasses import replace

from beam_tensor.chunks import marks
from beam_tensor.chunks.facts import Facts
from beam_tensor.steps.step import RowStage, Stage


def with_copies_tracked(stage: Stage, before: Facts, after: Facts) -> Facts:
    """Add to a stage's facts which of its columns may differ between the copies of one row."""
    varying = before.varies_in_copies
    if varying is None:
        return replace(after, varies_in_copies=frozenset()) if stage.copies_rows else after
    if before.schema is None or after.schema is None:
        return after
    if any(marks.mark_of(field, marks.SEGMENTS) is not None for field in after.schema):
        # Each copy is packed with other neighbours.
        return replace(after, varies_in_copies=frozenset(after.schema.names))
    if varying or (isinstance(stage, RowStage) and stage.needs_positions):
        # A new column may be drawn by position, or be made from one that was.
        return replace(after, varies_in_copies=varying | (set(after.schema.names) - set(before.schema.names)))
    return after
