# Preference pairs: labels on each last answer, in batches of like length.
input: {path: sample/pairs/, columns: [prompt, chosen, rejected]}
steps:
  - tokenize_chat:
      {column: chosen, into: chosen, labels_column: chosen_labels, prompt_column: prompt, loss: last,
       tokenizer: &model HuggingFaceTB/SmolLM2-135M-Instruct, keep_text: true}  # the next step needs the prompt too
  - tokenize_chat:
      {column: rejected, into: rejected, labels_column: rejected_labels, prompt_column: prompt, loss: last,
       tokenizer: *model}
  - shuffle: {seed: 7}
  - bucket:
      column: [chosen, chosen_labels, rejected, rejected_labels]
      measure: max
      boundaries: [256, 512, 1024]
      max_cells: 8192
      overflow: drop
      seed: 7
  - pad: {columns: [chosen, chosen_labels], mask_column: chosen_mask}
  - pad: {columns: [rejected, rejected_labels], mask_column: rejected_mask}
output: out-preferences/
