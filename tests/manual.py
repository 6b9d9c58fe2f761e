"""Following a page of the manual as a reader would. Its fenced blocks run in order, in one folder and one namespace.

    python              is run. With `>>>` it is a doctest; otherwise a `text` block after it is what it prints.
    console             has `$ beam-tensor` commands, and may show what each prints. `...` matches anything.
    sh                  is run by the shell, unless it calls `make`: CI runs those targets itself.
    any title="NAME"    is saved as that file.

A block with `needs=PACKAGE` is left to the suite that has that package: `make test-models` or `make test-install`.
"""

import contextlib
import doctest
import io
import os
import re
import shlex
import subprocess
import sys
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from beam_tensor.cli.main import execute
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)([^\n]*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
_LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
_SUGGESTION = "A job file to start from\n"


class Block(NamedTuple):
    language: str
    code: str
    title: str | None = None
    needs: str | None = None


def blocks(page):
    return [
        Block(language, code, **dict(option.split("=") for option in shlex.split(options)))
        for language, options, code in FENCE.findall(page.read_text())
    ]


def entries(page):
    """Return the text under each heading that is followed by the signature of a transform of its name."""
    return dict(re.findall(r"^##+ ([A-Z]\w+)\n\n(`\1\(.*?)(?=^##|\Z)", page.read_text(), re.DOTALL | re.MULTILINE))


def examples(page):
    """The entries of transforms share the helpers at the top of transforms.md, whichever page they are on."""
    helpers = blocks(ROOT / "docs" / "transforms.md")[:1] if entries(page) else []
    return [*helpers, *blocks(page)]


def follow(examples, having=(), **namespace):
    """Run the blocks in the working folder, and return their namespace."""
    namespace["__name__"] = "__main__"
    for block, after in zip_longest(examples, examples[1:]):
        if block.needs and block.needs not in having:
            continue
        if block.title:
            Path(block.title).parent.mkdir(exist_ok=True)
            Path(block.title).write_text(block.code)
        elif block.language == "python" and block.code.startswith(">>>"):
            namespace = _run_doctest(block.code, namespace)
        elif block.language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(block.code, namespace)
            assert after is None or after.language != "text" or printed.getvalue() == after.code, printed.getvalue()
        elif block.language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.code, re.MULTILINE):
                _run_command(command, shown)
        elif block.language == "sh" and not block.code.startswith("make "):
            path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
            subprocess.run(["sh", "-ec", block.code], check=True, env=os.environ | {"PATH": path})
        else:
            assert block.language in ("text", "mermaid", "sh"), f"Nothing runs this block:\n{block.code}"
    return namespace


def _run_doctest(code, namespace):
    session, faults = doctest.DocTestParser().get_doctest(code, namespace, "example", None, 0), []
    doctest.DocTestRunner(verbose=False).run(session, out=faults.append, clear_globs=False)
    assert not faults, "".join(faults)
    return session.globs


def _run_command(command, shown):
    program, *arguments = shlex.split(command)
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert (program, execute(arguments)) == ("beam-tensor", 0), command
    printed = out.getvalue()
    assert not shown or doctest.OutputChecker().check_output(shown, printed, _LOOSELY), printed
    if _SUGGESTION in printed:  # the reader is told to save it
        Path("job.yaml").write_text(printed.partition(_SUGGESTION)[2])
