"""Adding up the counts of a data set to its report, and checking that they balance."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from beam_tensor.chunks.coverage import LOST_OR_DOUBLED
from beam_tensor.chunks.summary import Summary, total_tally
from beam_tensor.chunks.tally import GONE, UNLISTED, Count, Fate, StepId, Tally
from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.report import Report

_GAINS = (Fate.IN, Fate.ADDED, Fate.FILLER, Fate.REPEATED)
_ROW_LOSSES = (Fate.DROPPED, Fate.MERGED, Fate.IN_OTHER_SPLITS)
_ITEM_LOSSES = (Fate.DROPPED, Fate.TRUNCATED, Fate.IN_OTHER_SPLITS)


def report_key(count: Count) -> str | None:
    """Return the total of the report that a count adds to, if any."""
    key = _key(count.fate, count.column)
    return key if key in Report.model_fields and count.column != GONE else None


def report_of(summaries: Sequence[Summary]) -> Report:
    """Return the report of one whole data set, or raise an error if its balances do not hold."""
    tally = total_tally(summaries)
    _check_balances(tally)
    totals: Counter[str] = Counter(batches=sum(summary.batches or 0 for summary in summaries))
    columns: dict[str, Counter[str]] = defaultdict(Counter)
    for count, number in tally.items():
        if key := report_key(count):
            totals[key] += number
            if count.column:
                columns[count.column][key] += number
    cells = sum(counts["items_padded"] + counts["items_out"] for counts in columns.values() if counts["items_padded"])
    share = totals["items_padded"] / cells if cells else 0.0
    details = {"columns": dict(sorted(columns.items())), "steps": _steps(tally)}
    return Report.model_validate({**totals, "padding_share": share, "fill_rate": 1 - share, **details})


def _key(fate: Fate, column: str | None) -> str:
    if column is not None:
        return f"items_{fate}"
    return "null_rows" if fate is Fate.NULL else f"rows_{fate}"


def _steps(tally: Tally) -> list[dict[str, object]]:
    steps: dict[StepId, Counter[str]] = defaultdict(Counter)
    for (fate, column, step, *_), number in tally.items():
        if step and step != UNLISTED:
            shown = {Fate.ENTERED: Fate.IN, Fate.TRUNCATED_AGAIN: Fate.TRUNCATED}.get(fate, fate)
            steps[step][_key(shown, column)] += number
    for counts in steps.values():
        gained, lost = (sum(counts[_key(fate, None)] for fate in fates) for fates in (_GAINS, _ROW_LOSSES))
        counts["rows_out"] = gained - lost
    return [
        {
            "name": step.name,
            **counts,
            "sources": _sources(tally, step),
            "details": (details := _details(tally, step)),
            "dropped_by_source": _dropped_by_source(tally, step),
            **_shares(step, details),
        }
        for step, counts in sorted(steps.items())
    ]


def _details(tally: Tally, step: StepId) -> dict[str, dict[str, int]]:
    details: dict[str, Counter[str]] = defaultdict(Counter)
    for count, number in tally.items():
        if count.step == step and count.detail:
            topic, name = count.detail
            if count.fate is not Fate.DROPPED_FROM:
                details[topic][name] += number if count.fate is Fate.DETAIL else 0
    return _in_order(details)


def _dropped_by_source(tally: Tally, step: StepId) -> dict[str, dict[str, int]]:
    sources: dict[str, Counter[str]] = defaultdict(Counter)
    for count, number in tally.items():
        if count.step == step and count.fate is Fate.DROPPED_FROM and count.source and count.detail:
            sources[count.source][count.detail[1] or step.name] += number
    return _in_order(sources)


def _in_order(numbers: Mapping[str, Mapping[str, int]]) -> dict[str, dict[str, int]]:
    return {key: dict(sorted(numbers[key].items())) for key in sorted(numbers)}


def _shares(step: StepId, details: Mapping[str, Mapping[str, int]]) -> dict[str, object]:
    if step.name == "Vocabulary":
        values, unknown = details.get("values", {}), details.get("unknown", {})
        return {"unknown_share": {column: unknown.get(column, 0) / count for column, count in values.items()}}
    if step.name == "Join" and (rows := details.get("rows")):
        return {"unmatched_share": rows.get("unmatched", 0) / sum(rows.values())}
    return {}


def _sources(tally: Tally, step: StepId) -> dict[str, dict[str, float]]:
    sources: dict[str, Counter[str]] = defaultdict(Counter)
    for count, number in tally.items():
        if count.step == step and count.source is not None and count.fate is not Fate.DROPPED_FROM:
            sources[count.source][_key(Fate.IN if count.fate is Fate.OFFERED else Fate.OUT, count.column)] += number
    unit = "items" if any(counts["items_in"] for counts in sources.values()) else "rows"
    offered, taken = ({name: counts[f"{unit}_{end}"] for name, counts in sources.items()} for end in ("in", "out"))
    total = max(1, sum(taken.values()))
    return {
        name: {**sources[name], "share": taken[name] / total, "passes": taken[name] / max(1, offered[name])}
        for name in sorted(sources)
    }


def _check_balances(tally: Tally) -> None:
    totals: dict[str | None, Counter[Fate]] = defaultdict(Counter)
    for (fate, column, *_), number in tally.items():
        totals[column][fate] += number
    is_users = totals[None][Fate.UNACCOUNTED]
    if totals[None][Fate.DUE] != totals[None][Fate.ARRIVED] and not is_users:
        raise TensorError(LOST_OR_DOUBLED)
    for column, counts in totals.items():
        gained = sum(counts[fate] for fate in _GAINS)
        left = sum(counts[fate] for fate in (Fate.OUT, *(_ROW_LOSSES if column is None else _ITEM_LOSSES)))
        if gained != left and column != GONE:
            what = "rows" if column is None else f"items of {column!r}"
            problem = f"The report does not balance: {gained:,} {what} came in, and {left:,} are accounted for."
            if is_users:
                raise TensorError(
                    f"{problem} A DoFn of yours changed the chunks. Do that in MapTables, which keeps count."
                )
            raise TensorError(f"{problem} Nothing was committed. This is a fault in beam_tensor: please report it.")
