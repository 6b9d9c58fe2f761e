# Chat fine-tuning, and the prompts for the tuned model from the same job: packing is in a branch, which serving skips.
input: {path: sample/chats/, columns: [messages]}
steps:
  - tokenize_chat: {column: messages, tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct}
branches:
  train:
    - slice: {columns: [input_ids, labels], stop: 2048}
    - filter: {where: "list_max(labels) >= 0"}  # the cut may leave nothing to train on
    - shuffle: {seed: 7}
    - pack: {columns: [input_ids, labels], length: 2048}
    - batch: {size: 2}
serve:
  - select: {columns: [input_ids]}
  - pad: {columns: input_ids, side: left, mask_column: attention_mask}
output: out-chats-served/
