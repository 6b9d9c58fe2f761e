"""The main job as a Python pipeline: shuffle all rows, pad them to one width, and write exact batches.

    python pipelines/main.py sample/tokens out/

Any other option goes to Beam, such as @flink-2.2.
"""

import argparse

import apache_beam as beam

import beam_tensor as bt


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("input")
    parser.add_argument("output")
    parser.add_argument("--overwrite", action="store_true")
    arguments, beam_options = parser.parse_known_args(argv)

    with bt.make_pipeline(beam_options) as pipeline:
        _ = (
            pipeline
            | bt.ReadSequences(arguments.input)
            | bt.Shuffle(seed=7)
            | bt.Pad("input_ids", length=512, overflow="truncate", mask_column="attention_mask")
            | bt.Batch(32)
            | bt.WriteTensors(arguments.output, overwrite=arguments.overwrite)
            | beam.Map("{0[rows]:,} rows in {0[batches]:,} batches, digest {0[digest]}".format)
            | beam.Map(print)
        )


if __name__ == "__main__":
    main()
