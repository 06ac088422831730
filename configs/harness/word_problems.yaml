# A task of lm-evaluation-harness. Its path is relative to the working directory.
task: word_problems
dataset_path: json
dataset_kwargs: {data_files: configs/tasks/arithmetic.jsonl}
test_split: train
output_type: generate_until
num_fewshot: 5
fewshot_config:
  sampler: first_n
  samples:
    - prompt: A pond holds 23 frogs and 9 toads. How many animals does the pond hold?
      solution: "23 + 9 = 32\nThe answer is 32."
    - prompt: A painter has 3 sets of 6 brushes each, and loses 4 brushes. How many brushes are left?
      solution: "3 * 6 = 18\n18 - 4 = 14\nThe answer is 14."
    - prompt: A rope is 45 metres long, and is cut into 5 equal parts. How many metres long is each part?
      solution: "45 / 5 = 9\nThe answer is 9."
    - prompt: A choir has 12 women and 8 men, who stand in 4 equal rows. How many singers are in each row?
      solution: "12 + 8 = 20\n20 / 4 = 5\nThe answer is 5."
    - prompt: A jar holds 38 marbles, and a child takes 11 of them. How many marbles are in the jar now?
      solution: "38 - 11 = 27\nThe answer is 27."
doc_to_text: "Question: {{prompt}}\nAnswer:"
doc_to_target: "{{solution}}"
generation_kwargs: {until: ["Question:"], max_gen_toks: 48, do_sample: false, temperature: 0.0}
filter_list:
  - name: first
    filter: [{function: regex, regex_pattern: 'answer is (\d+)'}, {function: take_first}]
metric_list:
  - metric: exact_match
    aggregation: mean
    higher_is_better: true
    regexes_to_ignore: ['(?s).*answer is ', '\.$']
