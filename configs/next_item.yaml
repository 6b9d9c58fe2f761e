# Recommendation: predict the next item. Each user's last two events are held out.
input: {path: sample/log/, columns: [user, item, time]}
steps:
  - k_core: {min_counts: {user: 5, item: 5}}
  - split: {by: user, order_by: time, last: {valid: 1, test: 1}, scored_column: scored}
  - vocabulary: {columns: item, fit_on: train}
  - group: {by: user, order_by: time, columns: [item, scored]}
branches:
  train:
    - shift: {columns: item, scored: scored}
    - slide: {columns: [item, target], length: 50}
    - shuffle: {seed: 7}
    - pad: {columns: [item, target], length: 50, side: left}
    - batch: {size: 256}
  valid: &evaluate
    - negatives: {column: negatives, of: item, count: 100, key: user, seed: 7}
    - shift: {columns: item, scored: scored}
    - pad: {columns: [item, target], length: 50, side: left, overflow: truncate, keep: end}
    - batch: {size: 256}
  test: *evaluate
serve:
  - pad: {columns: item, length: 50, side: left, overflow: truncate, keep: end}
output: out-next-item/
