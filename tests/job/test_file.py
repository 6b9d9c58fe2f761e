"""Job files as people save them."""

import pytest

from beam_tensor.errors import TensorError
from beam_tensor.job.file import load_job

JOB = """\
input: données/
steps:
  - shuffle
  - fill: {column: no, value: 1e-3, shape: [2]}
output: 2024-06-01
"""
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(12))


def load(tmp_path, text):
    (tmp_path / "job.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
    return load_job(str(tmp_path / "job.yaml"))


@pytest.mark.parametrize(
    "text",
    [
        JOB,
        JOB.encode("utf-8-sig"),
        JOB.encode("utf-16"),
        JOB.replace("\n", "  \r\n\r\n"),
        f"---\n{JOB}...",
        JOB.strip(),
    ],
    ids=["plain", "bom", "utf-16", "crlf", "markers", "no last newline"],
)
def test_the_same_job(tmp_path, text):
    job = load(tmp_path, text)
    assert [(call.name, call.arguments) for call in (job.input, *job.steps, job.output)] == [
        ("read_sequences", {"path": "données/"}),
        ("shuffle", {}),
        ("fill", {"column": "no", "value": 0.001, "shape": [2]}),
        ("write_tensors", {"path": "2024-06-01"}),
    ]


def test_infinity_aliases_and_merges(tmp_path):
    steps = "steps:\n- fill: &a {column: a, value: -.inf}\n- fill: {<<: *a, column: b}"
    step = load(tmp_path, f"input: i\noutput: o\n{steps}").steps[1]
    assert (step.arguments, step.place[-6:]) == ({"column": "b", "value": float("-inf")}, "line 5")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JOB + "input: again\n", "line 6: .*duplicate key"),
        (JOB.replace("shape", "value"), "line 4: .*duplicate key"),
        (JOB.replace("  - shuffle", "\t- shuffle"), "line 3: "),
        (JOB.replace("steps", "step"), "line 2: .*Did you mean 'steps'"),
        (JOB.replace("- shuffle", "- shuffle:\n    seed: 1"), "line 3: a step is one name"),
        (JOB.replace("données/", "*.parquet"), "line 1: "),
        (JOB + "---\n" + JOB, "line 6: "),
        (("\n" + JOB).encode("latin-1"), "line 2: .*UTF-8"),
        (JOB.replace("output", "#"), "has no output"),
        ("", "must hold the keys"),
        ("input: !!bool maybe", "cannot read"),
        ("? [[a]]\n: 1", "Mend the YAML"),
        (BOMB, "line 7: .*more than 200,000 values"),
        (MERGE_BOMB, "more than 200,000 values"),
        ("input: &a [*a]", "line 1: .*holds itself"),
        ("input:\n" + "- " * 2000, "nested more than"),
    ],
    ids=range(16),
)
def test_mistakes_name_their_line(tmp_path, text, message):
    with pytest.raises(TensorError, match=f"job.yaml.*{message}"):
        load(tmp_path, text)


def test_no_code_runs(tmp_path):
    with pytest.raises(TensorError, match=r"line 1: .*constructor"):
        load(tmp_path, f"input: !!python/object/apply:os.mkdir ['{tmp_path}/made']")
    assert not (tmp_path / "made").exists()
