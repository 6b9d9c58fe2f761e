"""A step together with the arguments that made it, which are what its key and a manifest's job are made from."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from beam_tensor.plan.keys import key_of
from beam_tensor.steps.attachment import Attachment
from beam_tensor.steps.step import Step


@cache
def parameters_of(make: Callable[..., Step]) -> inspect.Signature:
    return inspect.signature(make)


class StepCall(NamedTuple):
    step: Step
    # As the caller gave them, with what was left to chance or the clock filled in.
    arguments: dict[str, Any]

    @classmethod
    def of(cls, make: Callable[..., Step], /, *args: Any, **kwargs: Any) -> "StepCall":
        step = make(*args, **kwargs)
        return cls(step, {**parameters_of(make).bind(*args, **kwargs).arguments, **step.drawn()})

    @property
    def label(self) -> str:
        return f"{self.step.name}({self.step.label})" if self.step.label else self.step.name

    @property
    def fingerprint(self) -> str:
        """A step's attachments stand for the files that it has read, such as a tokenizer."""
        hashes: list[str] = []

        def keep_hash(attachment: Attachment) -> Attachment:
            hashes.append(attachment.sha256)
            return attachment

        self.step.sent(keep_hash)
        return key_of(self.step.name, self.arguments, hashes)
