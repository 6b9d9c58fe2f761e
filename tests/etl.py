"""Helpers for the tests of plain tables and the adapters."""


def pieces(table, rows_each):
    return [table.slice(start, rows_each) for start in range(0, table.num_rows, rows_each)]


def in_order(chunks):
    """Return the rows of chunks by position, having checked that the positions count from 0."""
    rows = []
    for chunk in sorted(chunks, key=lambda chunk: (chunk.start, len(chunk))):
        assert chunk.start == len(rows)
        rows += chunk.table.to_pylist()
    return rows


def assert_balanced(report):
    def total(counts, kind, *fates):
        return sum(counts[f"{kind}_{fate}"] for fate in fates)

    gone = ("out", "dropped", "in_other_splits")
    assert total(report, "rows", "in", "added", "filler") == total(report, "rows", *gone, "merged")
    for counts in report["columns"].values():
        assert total(counts, "items", "in", "repeated") == total(counts, "items", *gone, "truncated")
