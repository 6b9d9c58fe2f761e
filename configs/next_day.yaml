# Recommendation: go on training with one more day. Run it with `--fitted out-by-time`, to keep that output's ids.
inputs:
  day:
    path: sample/log/
    columns: [user, item, time]
    steps:
      - filter: {where: "time::DATE = '2023-12-08'"}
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
