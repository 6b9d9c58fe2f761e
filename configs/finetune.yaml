# Fine-tuning: shuffle tokenised dialogues and pack them, with their labels, into rows of 4096.
input: {path: sample/dialogues/, columns: [input_ids, labels]}
steps:
  - shuffle: {seed: 7}
  - pack:
      columns: [input_ids, labels]
      length: 4096
      value: {input_ids: 50256, labels: -100}  # no loss on padding
      first_value: {labels: -100}              # and none across a boundary
      overflow: truncate
  - batch: {size: 8}
output: out-finetune/
