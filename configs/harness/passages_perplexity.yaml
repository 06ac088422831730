# A task of lm-evaluation-harness. Its path is relative to the working directory.
task: passages_perplexity
dataset_path: json
dataset_kwargs: {data_files: configs/prompts/passages.jsonl}
test_split: train
output_type: loglikelihood_rolling
doc_to_text: ""
doc_to_target: "{{prompt}}{{reference}}"
metric_list:
  - {metric: word_perplexity, aggregation: weighted_perplexity, higher_is_better: false}
  - {metric: bits_per_byte, aggregation: bits_per_byte, higher_is_better: false}
