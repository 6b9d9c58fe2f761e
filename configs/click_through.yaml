# Click-through: one row of features for each ad that was shown. The latest fifth is held out.
input: {path: sample/ads/, columns: [time, user, item, site, device, position, views, clicked]}
steps:
  - join: {other: sample/prices/, on: item, asof: time, columns: [price, brand]}
  - compute: {columns: {views: "ln(1 + coalesce(views, 0))::FLOAT"}}
  - hash: {columns: [site, device], into: site_device, buckets: 1000}
  - split: {order_by: time, fractions: {train: 0.8, valid: 0.1, test: 0.1}}
  - vocabulary: {columns: [user, item, site, device, brand], shared: false, min_count: 3, fit_on: train}
  - bucketize: {column: price, quantiles: 10, fit_on: train}
  - normalize: {column: [position, views], fit_on: train}
branches:
  train:
    - shuffle: {seed: 7}
    - batch: {size: 256}
  valid: &evaluate
    - batch: {size: 256}
  test: *evaluate
serve:
  - select: {columns: [user, item, site, device, brand, site_device, price, position, views]}
output: out-click-through/
