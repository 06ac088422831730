# A task of lm-evaluation-harness. Its path is relative to the working directory.
task: facts_choice
dataset_path: json
dataset_kwargs: {data_files: configs/tasks/facts.jsonl}
test_split: train
output_type: multiple_choice
num_fewshot: 5
fewshot_config:
  sampler: first_n
  doc_to_choice: "{{[answer]}}"
  doc_to_target: 0
  samples:
    - {question: The capital of Spain is, answer: Madrid}
    - {question: The chemical element with the symbol Li is, answer: lithium}
    - {question: The capital of Thailand is, answer: Bangkok}
    - {question: The chemical element with the symbol Cu is, answer: copper}
    - {question: The capital of Cuba is, answer: Havana}
doc_to_text: "{{question}}"
doc_to_choice: "{{[a | trim, b | trim, c | trim, d | trim]}}"
doc_to_target: "{{[a, b, c, d].index(reference[0] | trim)}}"
metric_list:
  - {metric: acc, aggregation: mean, higher_is_better: true}
  - {metric: acc_norm, aggregation: mean, higher_is_better: true}
