# yaml-language-server: $schema=../configs/experiment.schema.json
question: How far is masking from conditioning, and how many particles close the gap?
include: ../configs/two-models.yaml
prompts: ../configs/tasks/facts.jsonl
limit: 128
# The answer must be one of the record's four choices, and then a full stop.
constraint: ' ({a}|{b}|{c}|{d})\.'
stop: ["."]
max_new_tokens: [4, 12]
sweep:
  - {strategy: [astar, ancestral], samples: 64, repeats: 8}
  - strategy: smc
    zip: {samples: [2, 4, 16, 64], repeats: [128, 64, 16, 8]}
baseline: {strategy: astar, samples: 64, repeats: 8}
show: [text_distance, token_distance, accuracy, failure_rate]
