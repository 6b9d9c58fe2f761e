"""The progress bar."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from beam_tensor.transforms import progress


@contextmanager
def progress_bar() -> Iterator[None]:
    """Show a bar per stage on a terminal. Workers in other processes report nothing, so then one bar just pulses."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bars:
        waiting = bars.add_task("running", total=None)
        tasks = {stage: bars.add_task(stage, total=None, visible=False) for stage in ("read", "write")}

        def advance(stage: str, rows: int, total: int) -> None:
            bars.update(waiting, visible=False)
            bars.update(tasks[stage], advance=rows, total=total, visible=True)

        progress.listeners.append(advance)
        try:
            yield
        finally:
            progress.listeners.remove(advance)
