# Recommendation: go on training with one more day. Run it with `--fitted out-by-time`, to keep that output's ids.
input: {path: sample/log/log-00000.csv, columns: [user, item, time]}
steps:
  - vocabulary: {columns: item}
  - group: {by: user, order_by: time, columns: [item]}
branches:
  train:
    - shift: {columns: item}
    - slide: {columns: [item, target], length: 50}
    - shuffle: {seed: 7}
    - pad: {columns: [item, target], length: 50, side: left}
    - batch: {size: 256}
serve:
  - pad: {columns: item, length: 50, side: left, overflow: truncate, keep: end}
output: out-next-day/
