"""What is changed in Beam itself, and why. Only a process that builds or runs a pipeline imports this."""

import importlib
import logging
import sys

_FALSE_ALARMS: dict[str, str | tuple[str, ...]] = {
    # Logged on import, about BigQuery and Beam's own TFRecord files, wherever their extras are not installed.
    "root": ("apitools not found", "crcmod package not found"),
    # It says that in_memory workers do not run in parallel. They are threads, and our kernels release the GIL.
    "apache_beam.runners.portability.fn_api_runner.fn_runner": "If direct_num_workers is not equal to 1",
}


def drop_false_alarms() -> None:
    for name in _FALSE_ALARMS:
        logging.getLogger(name).addFilter(_is_true_alarm)


def _is_true_alarm(record: logging.LogRecord) -> bool:
    return not str(record.msg).startswith(_FALSE_ALARMS[record.name])


def do_without_interactive_beam() -> None:
    """Keep pipelines working in IPython, with no pandas or with pandas 3.

    There Beam puts the cell's number before each label. That imports Interactive Beam, which needs pandas 2, so that
    otherwise no transform at all can be applied.
    """
    ipython = sys.modules.get("IPython")
    if ipython is None or ipython.get_ipython() is None:
        return
    import apache_beam as beam

    try:
        importlib.import_module("apache_beam.runners.interactive.interactive_environment")
        importlib.import_module("apache_beam.runners.interactive.interactive_beam")
    except (ImportError, AttributeError):
        beam.pipeline.alter_label_if_ipython = lambda transform, pvalueish: None
