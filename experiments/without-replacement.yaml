# yaml-language-server: $schema=../configs/experiment.schema.json
question: Where does sampling without replacement matter, and where does it stop mattering?
include: ../configs/gpt2.yaml
prompts: ../configs/prompts/headline.txt
sweep:
  strategy: [ancestral, stochastic_beam]
  temperature: [0.25, 0.5, 0.75, 1.0]
  beam_width: [4, 16]
  max_new_tokens: [4, 8, 16]
baseline: {strategy: ancestral}
