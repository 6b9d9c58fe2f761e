"""`--set`, which replaces one value of a job by its path."""

from typing import Any

from beam_tensor.errors import TensorError, suggest
from beam_tensor.job.safe_yaml import parse_yaml


def overridden(content: dict[str, Any], override: str) -> dict[str, Any]:
    """Return a copy, so that a value which YAML's aliases share changes in one place only.

    >>> overridden({"steps": ["shuffle", {"batch": {"size": 8}}]}, "steps.0.shuffle.seed=7")
    {'steps': [{'shuffle': {'seed': 7}}, {'batch': {'size': 8}}]}
    """
    path, equals, text = override.partition("=")
    if not equals or "" in path.split("."):
        raise TensorError(f"--set takes a path and a value, as in steps.1.pad.length=256, not {override!r}.")
    try:
        value = parse_yaml(text.encode(errors="surrogateescape"), "the value")[0]
        return dict(_with_value(content, path.split("."), value, []))
    except TensorError as error:
        raise TensorError(f"--set {override}: {error}") from None


def _with_value(old: Any, keys: list[str], value: Any, above: list[str]) -> Any:
    if not keys:
        return value
    key, *rest = keys
    place = ".".join(above)
    if isinstance(old, list | tuple):
        if not (key.isdecimal() and int(key) < len(old)):
            raise TensorError(f"{place} is a list of {len(old)}, whose entries count from 0, and has no {key!r}.")
        index = int(key)
        return [*old[:index], _with_value(old[index], rest, value, [*above, key]), *old[index + 1 :]]
    if not isinstance(old := _spelt_out(old, above), dict):
        raise TensorError(f"{place} is {old!r}, which has no key {key!r}.")
    # A name may hold dots, or be a number.
    names = {str(name): name for name in old}
    length = next((n for n in range(len(keys), 0, -1) if ".".join(keys[:n]) in names), 1)
    key, rest = ".".join(keys[:length]), keys[length:]
    if key not in names and (_is_step(above) or (rest and above in (["inputs"], ["branches"]))):
        raise TensorError(f"{place} has no {key!r}. {suggest(key, names)}")
    name = names.get(key, key)
    return {**old, name: _with_value(old.get(name), rest, value, [*above, key])}


def _spelt_out(old: Any, above: list[str]) -> Any:
    """Expand the short forms: a step's name alone, and a path alone."""
    if isinstance(old, str) and _is_step(above):
        return {old: {}}
    is_end = above in (["input"], ["output"], ["dead_letters"]) or (len(above) == 2 and above[0] == "inputs")
    if is_end and old is not None and not isinstance(old, dict):
        return {"path": old}
    return {} if old is None else old


def _is_step(path: list[str]) -> bool:
    match path:
        case ["steps" | "serve", _] | ["branches", _, _] | ["inputs", _, "steps", _]:
            return True
    return False
