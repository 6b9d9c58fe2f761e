import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_tensor.errors import TensorError
from beam_tensor.steps.decontaminate import DecontaminateStep
from tests.curating import chat, curate, page, runs_of

QUESTION = "Janet's ducks lay 16 eggs per day, and she eats three for breakfast. How many are left?"


@pytest.fixture
def decontaminate(tmp_path):
    def run(texts, tests, **keywords):
        pq.write_table(pa.table(tests), tmp_path / "tests.parquet")
        rows, letters, _ = curate(DecontaminateStep, {"text": texts}, "text", f"{tmp_path}/tests.parquet", **keywords)
        return rows["id"].to_pylist(), letters

    return run


@pytest.mark.parametrize("ngram", [7, 8, 13, 20])
def test_against_a_search_for_every_run(decontaminate, ngram):
    random = np.random.default_rng(ngram)
    items = [page(random, random.integers(1, 30)).split() for _ in range(60)]
    texts = []
    for item in items * 8:
        part = item[random.integers(2) * random.integers(4) :][: random.integers(5, 30)]
        texts.append(page(random, random.integers(3)).split() + part + page(random, random.integers(3)).split())
    runs = {run for item in items if len(item) >= min(8, ngram) for run in runs_of(item, min(ngram, len(item)))}
    clean = [at for at, text in enumerate(texts) if not any(runs & runs_of(text, n) for n in range(1, ngram + 1))]

    kept, letters = decontaminate(list(map(" ".join, texts)), {"q": list(map(" ".join, items))}, ngram=ngram)

    assert kept == clean
    assert 50 < len(clean) < 430
    assert all(letter["matched_text"].split() == items[letter["id"] % 60] for letter in letters)


def test_a_question_in_upper_case_inside_a_page_is_named(decontaminate, tmp_path):
    text = "Homework: JANET\u2019S DUCKS LAY 16 EGGS PER DAY -- AND SHE EATS THREE (FOR BREAKFAST)... Discuss."
    kept, (letter,) = decontaminate(["Ducks lay eggs.", text, None], {"n": [1, 2], "q": [None, QUESTION]})

    assert kept == [0, 2]
    assert letter["matched_text"] == QUESTION
    assert letter["reason"] == f"Decontaminate: overlaps the test item in {tmp_path}/tests.parquet, row 1"


def test_every_text_of_a_test_set_is_an_item_but_its_system_prompt(decontaminate):
    random = np.random.default_rng(0)
    system, question, choice, answer = (page(random, 10) for _ in range(4))
    tests = {
        "messages": [chat(question, system=system)],
        "choices": [["None of the above", choice]],
        "a": [{"b": answer}],
    }
    chats = [chat("None of the above", system=system), chat("Hi", question), chat("Hi", system=choice), chat(answer)]
    assert decontaminate(chats, tests)[0] == [0]


def test_ids_match_whatever_their_width(decontaminate):
    tests = {"ids": pa.array([range(100, 120)], pa.list_(pa.uint16()))}
    kept, (letter,) = decontaminate([list(range(112)), list(range(113))], tests)
    assert kept == [0]
    assert letter["matched_text"].startswith("100 101 ")


def test_a_test_set_that_could_match_nothing_is_refused(decontaminate):
    with pytest.raises(TensorError, match="holds ids, but `against` has no list of 8 ids"):
        decontaminate([[1, 2]], {"q": [QUESTION]})
    with pytest.raises(TensorError, match=r"has no text of 8 words or more.*lower `ngram`"):
        decontaminate(["so who wrote Hamlet"], {"q": ["Who wrote Hamlet?"]})
    assert decontaminate(["so who wrote Hamlet"], {"q": ["Who wrote Hamlet?"]}, ngram=3)[0] == []
