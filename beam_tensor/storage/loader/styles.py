"""Choosing what turns stored arrays into a trainer's batch."""

from typing import Any

from beam_tensor.arguments import check_choice, check_name, require_columns
from beam_tensor.chunks import marks
from beam_tensor.errors import TensorError
from beam_tensor.storage.loader.finding_roles import Stored, find_roles
from beam_tensor.storage.loader.model_inputs import ModelInputs
from beam_tensor.storage.loader.models import kind_of, packing_for
from beam_tensor.storage.loader.preferences import PreferencePairs, preference_pairs
from beam_tensor.storage.loader.sequences import Sequences

Style = ModelInputs | PreferencePairs


def choose_style(
    stored: Stored, style: str | None, model: Any, labels: str | None, loss_mask: str | None
) -> Style | None:
    if style is not None:
        check_choice("open_dataset: style", style, ["transformers", "dpo", "reward"])
    if style == "transformers":
        return _model_inputs(stored, model, labels, loss_mask)
    for argument, value in {"model": model, "labels": labels, "loss_mask": loss_mask}.items():
        if value is not None:
            raise TensorError(f'open_dataset: `{argument}` is for style="transformers". Set that, or leave it out.')
    return preference_pairs(stored, style) if style else None


def _model_inputs(stored: Stored, model: Any, labels: str | None, loss_mask: str | None) -> ModelInputs:
    for argument, name in {"labels": labels, "loss_mask": loss_mask}.items():
        if name is not None:
            require_columns("open_dataset", [check_name(f"open_dataset: {argument}", name)], stored.schema.names)
    roles = find_roles(stored, None if model is None else kind_of(model), labels=labels, loss_mask=loss_mask)
    if (arrays := stored.first_rows(roles.columns)) is not None:
        found = roles.read(arrays)  # columns that do not line up stop here, and not inside a trainer
        if roles.labels and roles.kind in (None, "causal") and _are_shifted(found["labels"], found["input_ids"]):
            raise TensorError(
                f"open_dataset: {roles.labels.name!r} holds the token after each id, and the model would shift it once "
                f"more. Store labels that line up with the ids, or set `columns` to {roles.ids.name!r}."
            )
    packing = packing_for(model) if roles.kind == "causal" and roles.ids.padding.packed else None
    pad_id = int(marks.mark_of(stored.schema.field(roles.ids.name), marks.PAD_ID) or 0)
    return ModelInputs(roles, packing, max(pad_id, 0))  # padding is embedded too


def _are_shifted(labels: Sequences, ids: Sequences) -> bool:
    counted = (labels.items[:-1] != marks.IGNORED_LABEL) & ~ids.firsts[1:]
    given = labels.items[:-1][counted]
    return bool((given == ids.items[1:][counted]).all() and (given != ids.items[:-1][counted]).any())
