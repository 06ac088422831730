# yaml-language-server: $schema=../configs/experiment.schema.json
question: Does sampling without replacement answer short questions better, and at what cost?
prompts: ../configs/tasks/facts.jsonl
limit: 64
max_new_tokens: 5
stop: [".", "\n"]
temperature: 0.5
samples: 16
sweep:
  strategy: [ancestral, stochastic_beam, greedy]
