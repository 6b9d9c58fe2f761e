# Speech: batch utterances of like length, up to 4000 frames a batch, and pad each batch to its bucket's boundary.
input: sample/frames/
steps:
  - shuffle: {seed: 7}
  - bucket: {column: features, boundaries: [100, 150, 200, 300, 400], max_cells: 4000, seed: 7}
  - pad: {columns: features, mask_column: mask}
output: {path: out-speech/, format: arrow}
