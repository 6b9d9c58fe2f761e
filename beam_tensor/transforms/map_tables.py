"""The user's own function as a step."""

import apache_beam as beam

from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.steps.map_tables import MapTablesStep


class MapTables(Transform):
    """Apply a function from Arrow table to Arrow table, keeping the order of rows and the report's balance.

    Args:
        fn: Returns a table or a record batch. It must treat rows independently, since tables are cut anywhere, and
            must accept a table of no rows.
        keeps_rows: Promises one row for each row, in order. That saves renumbering them, lets errors name a row's
            input file, and is allowed after batching.
        side_inputs: Beam side inputs, such as `beam.pvalue.AsSingleton(...)`, whose values `fn` gets after the table.
    """

    is_job_step = False
    __init__ = arguments_of(MapTablesStep)

    def default_label(self) -> str:
        return f"MapTables({beam.transforms.ptransform.label_from_callable(self.step.fn)})"
