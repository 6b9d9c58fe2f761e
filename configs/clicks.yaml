# Recommendation: split click histories by user, keep the newest 50 clicks, and pad on the left.
input: {path: sample/clicks/, columns: [user, items, dwell]}
steps:
  - split: {by: user, fractions: {train: 0.9, test: 0.1}}
  - shuffle: {seed: 7}
  - pad: {columns: [items, dwell], length: 50, side: left, overflow: truncate, keep: end, mask_column: mask}
  - batch: {size: 256}
output: out-clicks/
