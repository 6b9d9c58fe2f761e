"""`beam-tensor inspect`."""

import argparse
import json
from collections.abc import Mapping, Sequence
from typing import Any

from beam_tensor.arrow.limits import format_bytes
from beam_tensor.cli.display import plural, short_path, show, show_manifest
from beam_tensor.cli.failures import printable
from beam_tensor.cli.stores import outputs_at
from beam_tensor.storage.outputs.manifest import read_manifest
from beam_tensor.storage.store import Store, absolute
from beam_tensor.storage.stores import store_for

_BAR_CELLS = 40


def command(arguments: argparse.Namespace) -> None:
    path = absolute(arguments.path)
    store = store_for(path)
    if arguments.settings is None and (folders := outputs_at(store, path)):
        _inspect_outputs(store, path, folders, arguments.json)
        return
    from beam_tensor.cli.findings import input_findings  # loads Numba, which an output does not need
    from beam_tensor.cli.inputs import parse_settings

    findings = input_findings(store, arguments.path, parse_settings(arguments.settings))
    if arguments.json:
        print(json.dumps(findings, indent=2))
    else:
        _show_input(findings)


def _inspect_outputs(store: Store, path: str, folders: Sequence[str], as_json: bool) -> None:
    manifests = {folder: read_manifest(store, folder) for folder in folders}
    if not as_json:
        for folder, manifest in manifests.items():
            show_manifest(f"Output: {short_path(folder)}", manifest, with_origin=True)
        return
    outputs = {
        folder[len(path) + 1 :]: {"kind": "output", "path": folder, **manifest.model_dump(mode="json", by_alias=True)}
        for folder, manifest in manifests.items()
    }
    print(json.dumps(outputs.get("") or {"kind": "outputs", "path": path, "outputs": outputs}, indent=2))


def _show_input(findings: dict[str, Any]) -> None:
    facts = [("rows", f"{findings['rows']:,}"), ("files", f"{findings['files']:,} {', '.join(findings['formats'])}")]
    for index, column in enumerate(findings["columns"]):
        nulls = [plural(column[f"null_{what}s"], f"null {what}") for what in ("row", "item") if column[f"null_{what}s"]]
        facts.append(
            ("" if index else "columns", f"{column['name']}: {column['shape']}, {', '.join(nulls or ['no nulls'])}")
        )
    if raw := findings["recognised"]:
        facts.append(("holds", f"{raw['kind']} ({_parts(raw['columns'])})"))
    show(f"Input: {short_path(findings['path'])}", facts)
    for sequences in findings["sequences"]:
        _show_sequences(sequences, findings["rows"])
    print()
    if raw and raw["doubt"]:
        print(printable(f"No job file is suggested, because {raw['doubt']}."))
        return
    show("A job file to start from", [])
    print(*map(printable, findings["job"].splitlines()), sep="\n")


def _parts(columns: Mapping[str, str]) -> str:
    """Say which part each column plays. The text or the messages that follow a prompt are its answer."""
    words = dict.fromkeys(("messages", "text"), "answer") if "prompt" in columns else {}
    parts = {words.get(part, part): name for part, name in columns.items()}
    return ", ".join(part if part == name else f"{name} as the {part}" for part, name in parts.items())


def _show_sequences(sequences: dict[str, Any], rows: int) -> None:
    facts = [("items", f"{sequences['items']:,}")]
    for level, lengths in enumerate(sequences["lengths"]):
        summary = ", ".join(f"{name} {round(length, 1):,}" for name, length in lengths.items())
        facts.append((f"level {level + 1}" if level else "length", summary))
    print()
    show(f"Lengths of {', '.join(sequences['columns'])}", facts)

    tallest = max((bin["rows"] for bin in sequences["histogram"]), default=0)
    bars = []
    for bin in sequences["histogram"]:
        span = f"{bin['min']:,}" + (f" to {bin['max']:,}" if bin["max"] > bin["min"] else "")
        bars.append([span, f"{bin['rows']:,}", ("#" * -(-bin["rows"] * _BAR_CELLS // tallest)).ljust(_BAR_CELLS)])
    _print_table(["length", "rows", ""], bars)

    costs = [
        [
            f"{cost['width']:,}",
            _share(cost["rows_truncated"] / rows),
            f"{cost['items_truncated']:,}",
            _share(cost["padding_share"]),
            format_bytes(cost["padded_bytes"]),
            _share(cost["packed_padding_share"]),
            format_bytes(cost["packed_bytes"]),
        ]
        for cost in sequences["widths"]
    ]
    _print_table(["width", "rows cut", "items cut", "pad: padding", "size", "pack: padding", "size"], costs)


def _share(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _print_table(headings: list[str], rows: list[list[str]]) -> None:
    if rows:
        widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
        print()
        for row in [headings, *rows]:
            print("".join(f"  {cell:>{width}}" for cell, width in zip(row, widths, strict=True)).rstrip())
