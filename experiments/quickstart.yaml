# yaml-language-server: $schema=../configs/experiment.schema.json
question: What does sampling without replacement buy over ancestral sampling?
prompts: ../configs/prompts/openings.txt
max_new_tokens: 5
sweep:
  temperature: [0.25, 0.5, 1.0]
  beam_width: [4, 16]
  strategy: [ancestral, stochastic_beam]
baseline: {strategy: ancestral}
