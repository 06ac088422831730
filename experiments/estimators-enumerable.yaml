# yaml-language-server: $schema=../configs/experiment.schema.json
question: How many ancestral samples is one sample without replacement worth, where the truth is known?
include: ../configs/gpt2.yaml
prompts: ../configs/prompts/headline.txt
limit: 30
top_k: 3
max_new_tokens: 4
events:
  the: '\bthe\b'
sweep:
  - strategy: [ancestral, stochastic_beam]
    samples: [4, 8, 16, 32]
    repeats: 100
  # At most 3^4 sequences exist, so here stochastic_beam draws them all, and is exact.
  - {strategy: [ancestral, stochastic_beam], samples: 81, repeats: 1}
show: [worth_entropy, worth_event_the, mass_covered]
