# The main job: shuffle all rows, pad them to one width, and write exact batches.
input: sample/tokens/
steps:
  - shuffle: {seed: 7}
  - pad: {columns: input_ids, length: 512, overflow: truncate, mask_column: attention_mask}
  - batch: {size: 32}
output: out/
