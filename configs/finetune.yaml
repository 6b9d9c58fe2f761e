# Fine-tuning: shuffle tokenised dialogues and pack them, with their labels, into rows of 4096.
input: {path: sample/dialogues/, columns: [input_ids, labels]}
steps:
  - slice: {columns: [input_ids, labels], stop: 4096}
  - filter: {where: "list_max(labels) >= 0"}  # the cut may leave nothing to train on
  - shuffle: {seed: 7}
  - pack: {columns: [input_ids, labels], length: 4096}
  - batch: {size: 8}
output: out-finetune/
