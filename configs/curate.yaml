# From a raw crawl to a clean corpus, as JSON Lines and as packed tokens.
inputs:
  crawl: {path: sample/crawl/, columns: [id, text], bad_rows: drop}
  forum: {path: sample/forum/, columns: [id, text]}
steps:
  - text_stats: {column: text}
  - filter:
      where:  # the Gopher rules (Rae et al. 2021, appendix A.1.1), which are for English
        length: words BETWEEN 50 AND 100000
        word_length: mean_word_length BETWEEN 3 AND 10
        symbols: hash_ratio <= 0.1 AND ellipsis_ratio <= 0.1
        bullets: bullet_lines <= 0.9
        ellipses: ellipsis_lines <= 0.3
        alphabetic: alphabetic_words >= 0.8
        stop_words: stop_words >= 2
        repeated_lines: duplicate_lines <= 0.3 AND duplicate_line_chars <= 0.2
        repeated_paragraphs: duplicate_paragraphs <= 0.3 AND duplicate_paragraph_chars <= 0.2
        frequent_phrase: top_2gram_chars <= 0.2 AND top_3gram_chars <= 0.18 AND top_4gram_chars <= 0.16
        repeated_phrases: >-
          duplicate_5gram_chars <= 0.15 AND duplicate_6gram_chars <= 0.14 AND duplicate_7gram_chars <= 0.13 AND
          duplicate_8gram_chars <= 0.12 AND duplicate_9gram_chars <= 0.11 AND duplicate_10gram_chars <= 0.1
  - select: {columns: [source, id, text]}
  - dedup: {by: text}
  - near_dedup: {column: text, threshold: 0.8}
  - decontaminate: {column: text, against: {path: sample/exam/, columns: [question]}}
branches:
  clean: []
  tokens:
    - tokenize: {column: text, tokenizer: openai-community/gpt2, eos: true, split_special_tokens: true}
    - select: {columns: [input_ids]}
    - pack: {columns: input_ids, length: 2048, strategy: concat}
    - shuffle: {seed: 7}
output: {path: out-curate/, format: {clean: jsonl, tokens: parquet}}
dead_letters: dropped-curate/
