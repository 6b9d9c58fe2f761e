"""The user's own function as a step."""

import apache_beam as beam

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.map_tables import MapTablesStep


class MapTables(Transform):
    """Run your own function on Arrow tables as a step. The rows keep their order, and the report still adds up.

    Args:
        fn: A function that takes a table, and returns a table or a record batch. A table may begin and end anywhere, so
            it must treat each row independently, and accept a table with no rows.
        keeps_rows: Set this if `fn` returns one row for each row, in order. That is faster, lets later errors name a
            row's input file, and allows the step to come after batching.
        side_inputs: Beam side inputs, such as `beam.pvalue.AsSingleton(...)`. `fn` gets their values after the table.
    """

    is_job_step = False
    __init__ = arguments_of(MapTablesStep)

    def default_label(self) -> str:
        return f"MapTables({beam.transforms.ptransform.label_from_callable(self.step.fn)})"
