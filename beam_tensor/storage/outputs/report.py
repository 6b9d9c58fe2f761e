"""The account of what a job read, wrote and left out."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    # Building validators costs start-up time, so it waits for the first use. Unknown keys come from later releases.
    model_config = ConfigDict(frozen=True, defer_build=True, extra="ignore")


class ItemCounts(Record):
    """For each column, in + repeated = out + truncated + dropped + in other splits."""

    items_in: int = 0
    items_repeated: int = 0
    items_out: int = 0
    items_truncated: int = 0
    items_dropped: int = 0
    items_in_other_splits: int = 0
    items_null: int = 0
    items_padded: int = 0


class SourceCounts(Record):
    """One source of a mix. Its `share` and `passes` are of items if the mix is, and else of rows."""

    rows_in: int = 0
    rows_out: int = 0
    items_in: int = 0
    items_out: int = 0
    share: float = 0.0
    passes: float = 0.0


class StepCounts(Record):
    """What one step was given, passed on and lost. Its items include those of columns that were left out later."""

    name: str
    rows_in: int = 0
    rows_out: int = 0
    rows_added: int = 0
    rows_filler: int = 0
    rows_dropped: int = 0
    rows_merged: int = 0
    rows_in_other_splits: int = 0
    rows_truncated: int = 0
    items_dropped: int = 0
    items_truncated: int = 0
    items_left_out: int = 0
    rows_reasoning_left_out: int = 0  # chats with reasoning that their template leaves out on purpose
    sources: dict[str, SourceCounts] = {}
    details: dict[str, dict[str, int]] = {}  # numbers that only this kind of step has, by topic and name
    # For each named input, the rows that each rule dropped. A step without named rules is one rule, of its own name.
    dropped_by_source: dict[str, dict[str, int]] = {}
    unknown_share: dict[str, float] = {}  # of each column's values, those that a vocabulary lacks
    unmatched_share: float | None = None  # the rows for which a join found no match


class Report(ItemCounts):
    """Rows in + added + filler = out + dropped + merged + in other splits. Item counts are summed over `columns`."""

    rows_in: int = 0
    rows_added: int = 0
    rows_filler: int = 0
    rows_out: int = 0
    rows_dropped: int = 0
    rows_merged: int = 0
    rows_in_other_splits: int = 0
    rows_truncated: int = 0
    null_rows: int = 0
    batches: int = 0
    padding_share: float = 0.0
    fill_rate: float = 1.0  # the share of cells that hold items
    columns: dict[str, ItemCounts] = {}
    steps: list[StepCounts] = []
