# yaml-language-server: $schema=../configs/experiment.schema.json
question: How fast is a typical sweep?
# This is the one that `./dev bench` times.
prompts: ../configs/prompts/headline.txt
max_new_tokens: 16
sweep:
  strategy: [ancestral, stochastic_beam]
  temperature: [0.25, 0.5, 0.75, 1.0]
  beam_width: [2, 4, 8, 16]
