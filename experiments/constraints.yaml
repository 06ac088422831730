# yaml-language-server: $schema=../configs/experiment.schema.json
question: If an answer must be one capitalised word, does it matter how that is enforced?
prompts: ../configs/tasks/facts.jsonl
limit: 16
max_new_tokens: 3
stop: ["."]
constraint: ' [A-Z][a-z]+\..*'
samples: 16
sweep:
  strategy: [ancestral, smc, astar]
