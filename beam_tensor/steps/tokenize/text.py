"""Texts, prompts with their completions, or pairs of texts, to token ids."""

import os
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arguments import check_count, check_name
from beam_tensor.arrow.ragged import Indices, offsets_of, sum_runs
from beam_tensor.chunks import marks
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.bad_rows import BadRows
from beam_tensor.steps.tokenize import special
from beam_tensor.steps.tokenize.framing import ends_in, kept_items, pair_lengths, side_by_side
from beam_tensor.steps.tokenize.spans import tokens_in_spans
from beam_tensor.steps.tokenize.tokenizing import Encoded, Tokenizing
from beam_tensor.steps.tokenize.values import is_text, row_values

if TYPE_CHECKING:
    from beam_tensor.steps.tokenize.encoder import Encoder, Tokens

# The first fault of each bad row.
_Faults = dict[int, RowError]


class _Part(NamedTuple):
    """Some tokens of each row, such as those of its text or those that close it."""

    ids: NDArray[np.int32]
    lengths: Indices
    trained: NDArray[np.bool_]

    @classmethod
    def same(cls, ids: list[int], rows: int, trained: bool = False) -> "_Part":
        return cls(np.tile(np.array(ids, np.int32), rows), np.full(rows, len(ids)), np.full(rows * len(ids), trained))

    def cut(self, kept: Indices, from_end: bool = False) -> "_Part":
        if np.array_equal(kept, self.lengths):
            return self
        stay = kept_items(self.lengths, kept, from_end)
        return _Part(self.ids[stay], kept, self.trained[stay])


class TokenizeStep(Tokenizing):
    name = "Tokenize"

    def __init__(
        self,
        column: str,
        tokenizer: str | os.PathLike[str],
        prompt_column: str | None = None,
        eos: bool | int | None = None,
        split_special_tokens: bool | None = None,
        into: str = "input_ids",
        labels_column: str = "labels",
        dtype: Any = "int32",
        keep_text: bool = False,
        *,
        pair_column: str | None = None,
        max_length: int | None = None,
        bad_rows: str = "error",
        max_bad: float = 0.01,
    ) -> None:
        if prompt_column is not None and pair_column is not None:
            raise TensorError("Tokenize: a text has either a `prompt_column` or a `pair_column`. Leave out one.")
        sources = [check_name("Tokenize: column", column)]
        for argument, name in (("prompt_column", prompt_column), ("pair_column", pair_column)):
            if name is not None:
                sources.append(check_name(f"Tokenize: {argument}", name))
        labels = None if prompt_column is None else labels_column
        policy = BadRows(self.name, bad_rows, max_bad)
        super().__init__(sources, tokenizer, split_special_tokens, into, labels, dtype, keep_text, policy)
        self._makes_types = pair_column is not None

        encoder = self.tokenizer.encoder
        self._before, self._after = encoder.frame
        self._between: list[int] = []
        if self._makes_types:
            self._before, self._between, self._after, self._types = encoder.pair_frame
        for mark, ids in ((marks.OPENING_IDS, self._before), (marks.CLOSING_IDS, self._after)):
            if ids:
                self._id_marks[mark] = ",".join(map(str, ids))
        self._own_eos = self.tokenizer.id_of("eos_token")
        if eos is None:  # a tokenizer without an end token, such as BERT's, may close each text with another
            eos = prompt_column is not None and (self._own_eos is not None or not self._after)
        self._eos = None if eos is False else self._end_token(eos)
        if self._eos is not None and self._eos not in self._after[-1:]:
            self._after = [*self._after, self._eos]
        self._room = None if max_length is None else self._room_within(check_count("Tokenize: max_length", max_length))

    def _end_token(self, eos: int) -> int:
        if eos is not True:
            self._check_id(id := check_count("Tokenize: eos", eos, least=0))
            return id
        if self._own_eos is None:
            mend = "Set `eos` to that token's id, or to false for none."
            raise TensorError(f"Tokenize: {self.tokenizer.name} names no end token. {mend}")
        return self._own_eos

    def _room_within(self, max_length: int) -> int:
        """Return how many tokens of text a row can have."""
        added = len(self._before) + len(self._between) + len(self._after)
        if max_length <= added:
            raise TensorError(f"Tokenize: each row has {added} special tokens, so `max_length` must be more than that.")
        return max_length - added

    def _check_types(self, schema: pa.Schema) -> None:
        for name in self._sources:
            if not is_text(type := schema.field(name).type):
                mend = "For lists of messages use TokenizeChat" if pa.types.is_nested(type) else "Cast it with Compute"
                raise TensorError(f"Tokenize: column {name!r} is {type}, not text. {mend}.")

    def _encode(self, rows: pa.Table) -> Encoded:
        faults: _Faults = {}
        columns, count = [_texts(rows, name, faults) for name in self._sources], len(rows)
        if self._makes_types:
            whole = [self._text_part(texts, None, faults) for texts in columns]
        else:
            whole = [self._text_part(columns[0], columns[1] if self._labels else None, faults)]
        texts = self._truncated(whole, faults)
        parts = [_Part.same(self._before, count), texts[0]]
        if self._makes_types:
            parts += [_Part.same(self._between, count), texts[1]]
        parts.append(_Part.same(self._after, count, trained=True))

        lengths = [part.lengths for part in parts]
        return Encoded(
            side_by_side([part.ids for part in parts], lengths),
            np.sum(lengths, axis=0),
            [faults[row] for row in sorted(faults)],
            trained=side_by_side([part.trained for part in parts], lengths) if self._labels else None,
            types=side_by_side(self._types_of(parts), lengths) if self._makes_types else None,
            truncated=np.sum([full.lengths - cut.lengths for full, cut in zip(whole, texts, strict=True)], axis=0),
        )

    def _text_part(self, texts: list[str], prompts: list[str] | None, faults: _Faults) -> _Part:
        encoder = self.tokenizer.encoder
        if self._split_special_tokens:
            encoder = self.tokenizer.encoder_disguising(frozenset(encoder.special_tokens.values()))
        if prompts is not None:
            texts = [prompt + text for prompt, text in zip(prompts, texts, strict=True)]
        tokens = encoder.encode(texts)
        if self._split_special_tokens is not False:
            self._find_special_tokens(encoder, texts, tokens, faults)
        if prompts is None:
            part = _Part(*tokens, np.zeros(len(tokens.ids), bool))
        else:
            spans = [[(len(prompt), len(text))] for prompt, text in zip(prompts, texts, strict=True)]
            part = _Part(*tokens, tokens_in_spans(encoder, texts, tokens, spans))
        if self._after == [self._eos] and not self._makes_types:  # the end token is never doubled
            return part.cut(part.lengths - ends_in(*tokens, self._after[0]))
        return part

    def _find_special_tokens(self, encoder: "Encoder", texts: list[str], tokens: "Tokens", faults: _Faults) -> None:
        """Look at the ids, which is fast, and which also finds a spelling that a normaliser makes into a token."""
        offsets = offsets_of(tokens.lengths)
        places = np.flatnonzero(np.isin(tokens.ids, list(encoder.special_tokens)))
        rows = np.searchsorted(offsets, places, side="right") - 1
        is_end = np.isin(tokens.ids[places], [id for id in (self._eos, self._own_eos) if id is not None])
        is_fine = is_end & (places == offsets[rows + 1] - 1)
        for row, id in zip(rows[~is_fine].tolist(), tokens.ids[places[~is_fine]].tolist(), strict=True):
            # The unknown token also stands for text that the vocabulary lacks.
            if row not in faults and (id != encoder.unknown_id or encoder.special_tokens[id] in texts[row]):
                columns = " or ".join(map(repr, self._sources))
                problem = f"Tokenize: column {columns} spells the special token {self.tokenizer.encoder.token_of(id)}"
                faults[row] = RowError(row, problem, special.MEND)

    def _truncated(self, texts: list[_Part], faults: _Faults) -> list[_Part]:
        if self._room is None:
            return texts
        lengths = [text.lengths for text in texts]
        kept = (
            pair_lengths(lengths[0], lengths[1], self._room)
            if self._makes_types
            else [np.minimum(lengths[0], self._room)]
        )
        cut = [text.cut(stay, self.tokenizer.truncates_left) for text, stay in zip(texts, kept, strict=True)]
        if self._labels:
            had, has = (sum_runs(text.trained.astype(np.int64), text.lengths) > 0 for text in (texts[0], cut[0]))
            for row in np.flatnonzero(had & ~has).tolist():
                problem = "Tokenize: the prompt leaves no room for its completion"
                faults.setdefault(row, RowError(row, problem, "Raise `max_length`, or filter out that row."))
        return cut

    def _types_of(self, parts: list[_Part]) -> list[NDArray[np.int8]]:
        """Return the type ids of a pair's five parts. An appended end token goes with what is before it."""
        *types, after = self._types
        after = after + (after or types[-1])[-1:] * (len(self._after) - len(after))
        rounds = zip([*types, after], parts, strict=True)
        return [np.tile(np.array(own, np.int8), len(part.ids) // max(1, len(own))) for own, part in rounds]


def _texts(rows: pa.Table, name: str, faults: _Faults) -> list[str]:
    """Return a column's texts, with an empty one for each bad row."""
    column = rows.column(name)
    texts = row_values(column.cast(column.type.storage_type) if isinstance(column.type, pa.JsonType) else column)
    for row, text in enumerate(texts):
        if type(text) is not str:
            is_null, texts[row] = text is None, ""
            mend = f"Drop such rows with the filter `{name} IS NOT NULL`." if is_null else "Mend or remove that row."
            faults.setdefault(row, RowError(row, f"Tokenize: column {name!r} {'is null' if is_null else text}", mend))
    return texts
