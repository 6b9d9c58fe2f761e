import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor.kernels import json_lines

TEXT = st.text('"\\{}[]\né', max_size=4)
VALUES = st.recursive(st.none() | TEXT, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner))


def depth_of(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(depth_of, value.values() if isinstance(value, dict) else value), default=0)


@given(VALUES, st.integers(1, 3), st.integers(1, 40))
def test_faults_are_those_of_the_parsed_value(value, max_depth, cut):
    def fault(line, max_depth):
        return json_lines.find_fault(np.frombuffer(f"{{}}\r\n\n {line}\n{{}}".encode(), np.uint8), max_depth)

    line = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict):
        assert fault(line, max_depth) == json_lines.NOT_AN_OBJECT
        return
    assert fault(line, max_depth) == (json_lines.TOO_DEEP if depth_of(value) > max_depth else json_lines.SOUND)
    assert fault(line[:cut], 100) == (json_lines.UNFINISHED if cut < len(line) else json_lines.SOUND)
