"""What the terminal shows while a job runs."""

import atexit
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from beam_tensor.cli.stderr import held_back
from beam_tensor.engine import progress


@contextmanager
def progress_bar(quiet: bool) -> Iterator[None]:
    """Show a bar per stage on a terminal. Another runner's workers report nothing, so then one bar just pulses."""
    with held_back() if quiet else nullcontext(sys.stderr) as screen:
        if not screen.isatty():  # rich 13 ends even a disabled bar with a blank line
            yield
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        bars = Progress(*columns, console=Console(file=screen), transient=True, redirect_stderr=not quiet)
        waiting = bars.add_task("running", total=None)
        tasks = {stage: bars.add_task(stage, total=None, visible=False) for stage in ("read", "write")}

        def advance(stage: str, rows: int, total: int) -> None:
            if stage in tasks:
                bars.update(waiting, visible=False)
                bars.update(tasks[stage], advance=rows, total=total, visible=True)

        progress.listeners.append(advance)
        atexit.register(bars.stop)  # gives the cursor back when a signal ends the process
        try:
            with bars:
                yield
        finally:
            progress.listeners.remove(advance)
            atexit.unregister(bars.stop)
