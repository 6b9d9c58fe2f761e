"""The jobs that `inspect` suggests for raw data."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from beam_tensor.cli.text_shapes import PAIR, Recognised
from beam_tensor.cli.wide_tables import MANY_ROWS

Steps = list[dict[str, Any]]


class JobSteps(NamedTuple):
    steps: Steps
    branches: Mapping[str, Steps] = {}
    serve: Sequence[dict[str, Any]] = ()


TEXT_TOKENIZER, CHAT_TOKENIZER = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
# The template of the chat model above has no place for tools, and that text model has no form for pairs.
TOOL_TOKENIZER, PAIR_TOKENIZER = "Qwen/Qwen2.5-0.5B-Instruct", "google-bert/bert-base-cased"
SHUFFLE = {"shuffle": {"seed": 7}}
_HISTORY, _CONTEXT, _ENCODER_CONTEXT = 50, 1024, 512
_BATCH, _FRACTIONS = {"batch": {"size": 256}}, {"train": 0.8, "valid": 0.1, "test": 0.1}
_OPTIONAL = ("tools", "system", "context")


def raw_steps(data: Recognised, with_nulls: Collection[str], rows: int) -> JobSteps:
    needed = [name for part, name in data.columns.items() if name in with_nulls and part not in _OPTIONAL]
    where = " AND ".join(f"{_quoted(name)} IS NOT NULL" for name in needed)
    if data.kind == "events":
        job = _event_steps(data.columns)
    elif data.kind == "table":
        job = _table_steps(data, with_nulls, rows)
    else:
        job = _chat_steps(data) if data.kind == "chats" else _text_steps(data.columns)
    return job._replace(steps=[{"filter": {"where": where}}, *job.steps]) if where else job


def cut_with_labels(columns: list[str], length: int) -> Steps:
    """Truncate, and drop the rows that are left with nothing to train on."""
    return [{"slice": {"columns": columns, "stop": length}}, {"filter": {"where": "list_max(labels) >= 0"}}]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _event_steps(columns: Mapping[str, str]) -> JobSteps:
    """Each key's items, and the one after each. Its last two are held out."""
    key, item = columns["key"], columns["item"]
    target, scored = (f"next_{name}" if name in columns.values() else name for name in ("target", "scored"))
    shift: dict[str, Any] = {"columns": item} | ({"into": target} if target != "target" else {})
    order = {"by": key, "order_by": columns["time"]}
    split = {**order, "last": {"valid": 1, "test": 1}, "scored_column": scored}
    group, shift = {**order, "columns": [item, scored]}, shift | {"scored": scored}
    steps: Steps = [{"split": split}, {"vocabulary": {"columns": item, "fit_on": "train"}}, {"group": group}]
    windows = {"columns": [item, target], "length": _HISTORY}
    latest = {**windows, "side": "left", "overflow": "truncate", "keep": "end"}
    train: Steps = [{"shift": shift}, {"slide": windows}, SHUFFLE, {"pad": {**windows, "side": "left"}}, _BATCH]
    evaluate: Steps = [{"shift": shift}, {"pad": latest}, _BATCH]
    return JobSteps(steps, {"train": train, "valid": evaluate, "test": evaluate}, [{"pad": latest | {"columns": item}}])


def _table_steps(data: Recognised, with_nulls: Collection[str], rows: int) -> JobSteps:
    """Numbers with gaps or outliers become the ids of their quantiles, where a gap has an id too."""
    features = data.features
    complete = [name for name in features["numbers"] if name not in with_nulls]
    ranked = [*features["skewed"], *(name for name in features["numbers"] if name in with_nulls)]
    split: dict[str, Any] = {"sizes": dict.fromkeys(("valid", "test"), max(1, rows // 10)), "seed": 7}
    if "time" in data.columns:
        split = {"order_by": data.columns["time"], "fractions": _FRACTIONS}
    # Rare values stand in for new ones, but a small table may have no others.
    vocabulary = {"columns": features["categories"], "shared": False, "min_count": 2 if rows >= MANY_ROWS else 1}
    fits: list[tuple[str, list[str], dict[str, Any]]] = [
        ("vocabulary", features["categories"], vocabulary),
        ("bucketize", ranked, {"column": ranked, "quantiles": 32}),
        ("normalize", complete, {"column": complete}),
    ]
    steps = [{name: arguments | {"fit_on": "train"}} for name, columns, arguments in fits if columns]
    return JobSteps([{"split": split}, *steps], {"train": [SHUFFLE, _BATCH], "valid": [_BATCH], "test": [_BATCH]})


def _text_steps(columns: Mapping[str, str]) -> JobSteps:
    options: dict[str, Any]
    if "prompt" in columns:
        options = {"tokenizer": TEXT_TOKENIZER, "prompt_column": columns["prompt"]}
        if "rejected" in columns:
            return JobSteps(_pair_steps("tokenize", options, with_labels=True))
        return _fine_tuning([{"tokenize": {"column": columns["text"], **options}}])
    options = {"tokenizer": TEXT_TOKENIZER, "eos": True}
    if "rejected" in columns:
        return JobSteps(_pair_steps("tokenize", options, with_labels=False))
    if "label" in columns:  # a row keeps its label, so rows stay apart
        made = ["input_ids"]
        if "pair" in columns:
            options, made = {"tokenizer": PAIR_TOKENIZER, "pair_column": columns["pair"]}, [*made, "token_type_ids"]
        tokenize = {"column": columns["text"], **options, "max_length": _ENCODER_CONTEXT}
        pad = {"columns": made, "length": _ENCODER_CONTEXT, "mask_column": "attention_mask"}
        return JobSteps([{"tokenize": tokenize}, SHUFFLE, {"pad": pad}, {"batch": {"size": 32}}])
    tokenize = {"column": columns["text"], **options}
    pack = {"columns": "input_ids", "length": _CONTEXT, "strategy": "concat"}
    # The second shuffle parts the rows that one long text was cut into.
    return JobSteps([{"tokenize": tokenize}, SHUFFLE, {"pack": pack}, {"shuffle": {"seed": 8}}, {"batch": {"size": 8}}])


def _chat_steps(data: Recognised) -> JobSteps:
    columns = dict(data.columns)
    steps: Steps = []
    if prompt := _whole_prompt(columns):
        name = columns.get("prompt") or columns["system"]
        columns = {part: it for part, it in columns.items() if part not in ("system", "context")} | {"prompt": name}
        steps = [{"compute": {"columns": {name: prompt}}}, {"select": {"columns": list(columns.values())}}]
    options: dict[str, Any] = {"tokenizer": TOOL_TOKENIZER if data.calls_tools else CHAT_TOKENIZER}
    options |= {f"{part}_column": columns[part] for part in ("prompt", "tools") if part in columns}
    options |= {"roles": dict(data.roles)} if data.roles else {}
    if "rejected" in columns:
        return JobSteps([*steps, *_pair_steps("tokenize_chat", {**options, "loss": "last"}, with_labels=True)])
    return _fine_tuning([*steps, {"tokenize_chat": {"column": columns["messages"], **options}}])


def _whole_prompt(columns: Mapping[str, str]) -> str | None:
    """Return the SQL that joins a prompt with its context and its system prompt, if it has either."""
    texts = {part: _quoted(columns[part]) for part in ("system", "prompt") if part in columns}
    if "context" in columns:
        texts["prompt"] = f"concat_ws(repeat(chr(10), 2), {texts['prompt']}, nullif({_quoted(columns['context'])}, ''))"
    if "system" not in columns:
        return texts["prompt"] if "context" in columns else None
    roles = {"system": "system", "prompt": "user"}
    messages = ", ".join(f"{{role: '{roles[part]}', content: {text}}}" for part, text in texts.items())
    return f"list_filter([{messages}], lambda m: m.content <> '')"


def _pair_steps(step: str, options: Mapping[str, Any], with_labels: bool) -> Steps:
    """Both answers stay in one row."""
    steps: Steps = []
    pads, measured = [], []
    for side in PAIR:
        names = [side, f"{side}_labels"] if with_labels else [side]
        arguments = {"column": side, "into": side, **({"labels_column": names[1]} if with_labels else {}), **options}
        # The second answer needs the prompt and the tools too.
        if side == PAIR[0] and options.keys() & {"prompt_column", "tools_column"}:
            arguments["keep_text"] = True
        steps.append({step: arguments})
        pads.append({"pad": {"columns": names, "mask_column": f"{side}_mask"}})
        measured += names
    sizes = {"boundaries": [_CONTEXT // 4, _CONTEXT // 2, _CONTEXT], "max_cells": 8 * _CONTEXT}
    bucket = {"column": measured, "measure": "max", **sizes, "overflow": "drop", "seed": 7}
    return [*steps, SHUFFLE, {"bucket": bucket}, *pads]


def _fine_tuning(tokenizing: Steps) -> JobSteps:
    """Packing cannot serve, so it is in a branch. Prompts are padded on the left, as generation needs."""
    both = ["input_ids", "labels"]
    pack = {"pack": {"columns": both, "length": _CONTEXT}}
    train: Steps = [*cut_with_labels(both, _CONTEXT), SHUFFLE, pack, {"batch": {"size": 8}}]
    pad = {"columns": "input_ids", "side": "left", "mask_column": "attention_mask"}
    return JobSteps(tokenizing, {"train": train}, [{"select": {"columns": ["input_ids"]}}, {"pad": pad}])
