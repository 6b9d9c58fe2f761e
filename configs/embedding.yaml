# An embedding table with one row per id, and a zeroed accumulator for its optimiser.
# More rows take longer but no more memory, and a larger table begins with the rows of a smaller one.
input: {rows: 100000, column: id}
steps:
  - normal: {column: embedding, shape: [128], std: 0.02, truncate: 2, seed: 7}
  - fill: {column: accumulator, value: 0}
# Random values hardly compress, and Arrow shards can be memory-mapped.
output: {path: out-embedding/, format: arrow}
