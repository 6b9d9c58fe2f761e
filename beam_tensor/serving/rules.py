"""How each step serves. Every row of a request must get an answer, in order, whatever the other rows are.

A step without a rule runs as it is, provided that its stages keep all rows in place and read no positions.
"""

from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any, NamedTuple

from beam_tensor.job.catalog import step_class
from beam_tensor.job.file import Call
from beam_tensor.serving.batches import BucketAsOneBatch
from beam_tensor.serving.chats import ChatRequestStep, PromptRequestStep
from beam_tensor.serving.histories import GroupInMemory
from beam_tensor.steps.step import Step

Arguments = dict[str, Any]
CHAT_COLUMNS = ("column", "prompt_column", "tools_column")


class Place(NamedTuple):
    # Whether a Group comes later. Rows are then events, and a step that drops some of them shapes a history.
    shapes_history: bool
    # The columns that the rows have here, if they are known.
    columns: Set[str] | None
    # The columns that later steps tokenise as the answers to prompts. A request may lack them.
    answers: Set[str] = frozenset()


class Served(NamedTuple):
    """What runs in a step's place."""

    # None if the step is left out.
    arguments: Arguments | None
    # Whether the rule has seen to it that each row or key gets its answer, so that the stages need no check.
    is_vouched_for: bool = False
    # The columns that the step makes in the job, and not here.
    unmade: tuple[str | None, ...] = ()
    make: Callable[..., Step] | None = None


def _leave_out(arguments: Arguments, place: Place) -> Served:
    return Served(None)


def _only_in_histories(arguments: Arguments, place: Place) -> Served:
    return Served(arguments if place.shapes_history else None, is_vouched_for=True)


def _split(arguments: Arguments, place: Place) -> Served:
    return Served(None, unmade=(arguments.get("scored_column"),))


def _negatives(arguments: Arguments, place: Place) -> Served:
    return Served(None, unmade=(arguments["column"],))


def _permute(arguments: Arguments, place: Place) -> Served:
    return Served(arguments if place.shapes_history else None)


def _group(arguments: Arguments, place: Place) -> Served:
    return Served(arguments if place.shapes_history else _without(arguments, "min_length"), True, make=GroupInMemory)


def _vocabulary(arguments: Arguments, place: Place) -> Served:
    drops = arguments.get("unknown") == "drop"
    return Served(_without(arguments, "unknown") if drops and not place.shapes_history else arguments, drops)


def _pad(arguments: Arguments, place: Place) -> Served:
    """A row that the job would drop for its length cannot be answered, and is an error."""
    return Served(_without(arguments, "overflow") if arguments.get("overflow") == "drop" else arguments)


def _bucket(arguments: Arguments, place: Place) -> Served:
    if arguments.get("overflow") == "split":
        return Served(arguments)
    return Served(_without(_pad(arguments, place).arguments or {}, "remainder"), make=BucketAsOneBatch)


def _join(arguments: Arguments, place: Place) -> Served:
    """The other table is indexed once, at load, so that a request need not move it."""
    arguments = arguments | {"broadcast": True}
    if place.shapes_history:
        return Served(arguments, is_vouched_for=True)
    return Served(None if arguments.get("how") in ("semi", "anti") else _without(arguments, "how"), is_vouched_for=True)


def _select(arguments: Arguments, place: Place) -> Served:
    listed, columns = arguments["columns"], place.columns
    if columns is None or isinstance(listed, str):
        return Served(arguments)
    sources = listed if isinstance(listed, Mapping) else {name: name for name in listed}
    answers = [source for name, source in sources.items() if name in place.answers]
    lacking = {path for path in answers if not any(f"{path}.".startswith(f"{name}.") for name in columns)}
    return Served(_without_columns(arguments, lacking) or arguments)


def _tokenize(arguments: Arguments, place: Place) -> Served:
    if not _has_only_the_prompt(arguments, place):
        return Served(arguments)
    return Served(_for_the_prompt(arguments) | {"eos": False}, unmade=(arguments.get("labels_column", "labels"),))


def _tokenize_chat(arguments: Arguments, place: Place) -> Served:
    if _has_only_the_prompt(arguments, place):
        return Served(_for_the_prompt(arguments), make=PromptRequestStep)
    return Served(arguments, make=ChatRequestStep)


RULES: Mapping[str, Callable[[Arguments, Place], Served]] = {
    "batch": _leave_out,
    "bucket": _bucket,
    "decontaminate": _leave_out,
    "dedup": _only_in_histories,
    "filter": _only_in_histories,
    "group": _group,
    "join": _join,
    "k_core": _leave_out,
    "mix": _leave_out,
    "near_dedup": _only_in_histories,
    "negatives": _negatives,
    "number": _only_in_histories,
    "pad": _pad,
    "permute": _permute,
    "select": _select,
    "shuffle": _leave_out,
    "split": _split,
    "tokenize": _tokenize,
    "tokenize_chat": _tokenize_chat,
    "vocabulary": _vocabulary,
}


def serve(name: str, arguments: Arguments, place: Place, unmade: Set[str]) -> Served:
    """Return what runs for a step of a job. `unmade` has the columns of earlier steps that are not made here."""
    # Nothing is fitted, and a bad row is the caller's to hear of.
    arguments = _without(arguments, "fit_on", "bad_rows", "max_bad")
    served = RULES[name](arguments, place) if name in RULES else Served(arguments)
    if served.arguments is None:
        return served
    return served._replace(arguments=_without_columns(served.arguments, unmade), make=served.make or step_class(name))


def answer_columns(calls: Sequence[Call]) -> set[str]:
    return {call.arguments["column"] for call in calls if call.arguments.get("prompt_column")}


def is_only_tokenized(column: str, calls: Sequence[Call]) -> bool:
    """Tell whether TokenizeChat is all that reads a column in serving, so that its JSON text would do as well."""
    for index, call in enumerate(calls):
        arguments, rule = call.arguments, RULES.get(call.name)
        if call.name == "tokenize_chat":
            is_used_up = not arguments.get("keep_text") or arguments.get("into") == column
            if is_used_up and column in map(arguments.get, CHAT_COLUMNS):
                return True
            continue
        shapes_history = any(later.name == "group" for later in calls[index:])
        is_left_out = rule in (_leave_out, _split) or (rule is _only_in_histories and not shapes_history)
        passes_it_on = rule is _select and not isinstance(arguments["columns"], Mapping)
        if rule is _group or not (is_left_out or passes_it_on or column.lower() not in str(arguments).lower()):
            return False
    return True


def _without(arguments: Arguments, *keys: str) -> Arguments:
    return {key: value for key, value in arguments.items() if key not in keys}


def _without_columns(arguments: Arguments, unmade: Set[str]) -> Arguments | None:
    """Take columns out of those that a step lists. With none left, the step has nothing to do."""
    for key in ("columns", "column") if unmade else ():
        listed = arguments.get(key)
        if isinstance(listed, Mapping):
            kept: Any = {new: old for new, old in listed.items() if not (isinstance(old, str) and old in unmade)}
        elif isinstance(listed, list | tuple):
            kept = [name for name in listed if name not in unmade]
        else:
            kept = None if listed in unmade else listed
        if listed and not kept:
            return None
        if kept != listed:
            arguments = arguments | {key: kept}
            if isinstance(values := arguments.get("value"), Mapping):
                arguments["value"] = _without(dict(values), *unmade) or None
    return arguments


def _has_only_the_prompt(arguments: Arguments, place: Place) -> bool:
    columns = place.columns or set()
    return arguments.get("prompt_column") in columns and arguments["column"] not in columns


def _for_the_prompt(arguments: Arguments) -> Arguments:
    return _without(arguments, "prompt_column") | {"column": arguments["prompt_column"]}
