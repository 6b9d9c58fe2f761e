"""Following the copies that a step makes of a row, so that a later `Split` cannot put them on different sides."""

from collections.abc import Sequence
from dataclasses import replace

from beam_tensor.chunks import marks
from beam_tensor.chunks.outline import Outline
from beam_tensor.errors import TensorError
from beam_tensor.steps.step import RowStage, Stage


def with_copies_tracked(stage: Stage, before: Outline, after: Outline) -> Outline:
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


def require_copies_together(step: str, by: Sequence[str], facts: Outline) -> None:
    if varying := [name for name in by if name in (facts.varies_in_copies or ())]:
        raise TensorError(
            f"{step}: Mix has repeated rows, and {varying[0]!r} may differ between the copies of one row, which would "
            f"then be in several splits. Put {step} first, and Mix the training split alone; in a job file, that is "
            "under `branches`."
        )
