"""Initialise an embedding table: a new one, or the rows of a pretrained one that have no vector yet.

    python pipelines/embedding.py out-embedding --rows 100000
    python pipelines/embedding.py out-embedding --pretrained vectors/

Any other option goes to Beam. The values are the same on every runner and with any number of workers.
"""

import argparse

import beam_tensor as bt


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--rows", type=int, help="the rows of a new table")
    source.add_argument("--pretrained", help="files with a column `embedding`, which is null for new ids")
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--seed", type=int, default=7)
    arguments, beam_options = parser.parse_known_args(argv)

    pretrained = arguments.pretrained is not None
    with bt.make_pipeline(beam_options) as pipeline:
        _ = (
            pipeline
            | (bt.ReadSequences(arguments.pretrained) if pretrained else bt.Rows(arguments.rows, column="id"))
            | bt.Normal(
                "embedding", std=0.02, truncate=2, seed=arguments.seed, shape=arguments.width, missing_only=pretrained
            )
            | bt.WriteTensors(arguments.output, format="arrow")
        )


if __name__ == "__main__":
    main()
