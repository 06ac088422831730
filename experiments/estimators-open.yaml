# yaml-language-server: $schema=../configs/experiment.schema.json
question: How many ancestral samples is one sample without replacement worth, over the whole vocabulary?
include: ../configs/gpt2.yaml
prompts: ../configs/prompts/headline.txt
limit: 20
repeats: 20
max_new_tokens: 6
events:
  the: '\bthe\b'
sweep:
  strategy: [ancestral, stochastic_beam]
  temperature: [0.25, 0.5, 1.0]
  samples: [4, 8]
show: [worth_entropy, worth_event_the, mass_covered]
