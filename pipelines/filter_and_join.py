"""An ETL job in plain Beam that hands over to beam_tensor at its end.

It reads token rows, leaves out the short ones, joins each label's weight from a CSV file, and then shuffles, pads and
batches what is left. Rows that are too long go to a second output, with the reason.

    python pipelines/filter_and_join.py "sample/tokens/*.parquet" pipelines/label_weights.csv etl --runner=FnApiRunner
"""

import argparse

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

import beam_tensor as bt

SHORTEST, LENGTH = 32, 512


def parse_weight(line: str) -> tuple[int, float]:
    label, weight = line.split(",")
    return int(label), float(weight)


def long_enough(table: pa.Table) -> pa.Table:
    return table.filter(pc.list_value_length(pc.field("input_ids")) >= SHORTEST)


def join_weights(table: pa.Table, weights: dict[int, float]) -> pa.Table:
    """An inner join by look-up, because Arrow's own join takes no list columns."""
    places = pc.index_in(table["label"], pa.array(weights.keys(), table["label"].type))
    joined = table.append_column("weight", pa.array(weights.values(), pa.float32()).take(places))
    return joined.filter(places.is_valid())


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tokens", help="a glob of Parquet files with the columns input_ids and label")
    parser.add_argument("weights", help="a CSV file of label,weight")
    parser.add_argument("folder", help="gets the outputs train/ and too_long/")
    arguments, beam_options = parser.parse_known_args(argv)

    with bt.make_pipeline(beam_options) as p:
        weights = p | beam.io.ReadFromText(arguments.weights, skip_header_lines=1) | beam.Map(parse_weight)
        padded, too_long = (
            p
            | beam.io.ReadFromParquetBatched(arguments.tokens)
            | beam.Map(long_enough)
            | beam.Map(join_weights, beam.pvalue.AsDict(weights))
            | bt.Shuffle(seed=7)
            | bt.Pad("input_ids", LENGTH, overflow="drop", mask_column="attention_mask").with_dead_letters()
        )
        _ = padded | bt.Batch(32) | bt.WriteTensors(f"{arguments.folder}/train", overwrite=True)
        _ = too_long | bt.WriteTensors(f"{arguments.folder}/too_long", overwrite=True)


if __name__ == "__main__":
    main()
