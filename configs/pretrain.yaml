# Pre-training: two sources without duplicates, mixed 3 to 1 by tokens, for Megatron.
inputs:
  web: {path: sample/text/, columns: [text]}
  books: {path: sample/books/, columns: [content], steps: [select: {columns: {text: content}}]}
steps:
  - dedup: {by: text}
  - tokenize: {column: text, tokenizer: openai-community/gpt2, eos: true, split_special_tokens: true, dtype: uint16}
  - mix: {by: source, weights: {web: 3, books: 1}, column: input_ids, seed: 7}
  - select: {columns: [input_ids]}
output: {path: out-pretrain/, format: megatron}
