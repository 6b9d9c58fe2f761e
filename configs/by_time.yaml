# Recommendation: train on the past, and evaluate on every event that came later.
input: {path: sample/log/, columns: [user, item, time]}
steps:
  - split: {by: user, order_by: time, at: {valid: "2023-12-08", test: "2023-12-11"}, scored_column: scored}
  - vocabulary: {columns: item, min_count: 2, fit_on: train}
  - group: {by: user, order_by: time, columns: [item, scored]}
branches:
  train:
    - shift: {columns: item, scored: scored}
    - slide: {columns: [item, target], length: 50}
    - shuffle: {seed: 7}
    - pad: {columns: [item, target], length: 50, side: left}
    - batch: {size: 256}
  valid: &evaluate
    - shift: {columns: item, scored: scored}
    - slide: {columns: [item, target], length: 50}
    - filter: {where: "list_max(target) > 0"}
    - pad: {columns: [item, target], length: 50, side: left}
    - batch: {size: 256}
  test: *evaluate
serve:
  - pad: {columns: item, length: 50, side: left, overflow: truncate, keep: end}
output: out-by-time/
