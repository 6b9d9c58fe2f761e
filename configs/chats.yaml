# Chat fine-tuning: train on the assistant's turns, in packed rows of 2048.
input: {path: sample/chats/, columns: [messages]}
steps:
  - tokenize_chat: {column: messages, tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct}
  - slice: {columns: [input_ids, labels], stop: 2048}
  - filter: {where: "list_max(labels) >= 0"}  # the cut may leave nothing to train on
  - shuffle: {seed: 7}
  - pack: {columns: [input_ids, labels], length: 2048}
  - batch: {size: 2}
output: out-chats/
