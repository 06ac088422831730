# yaml-language-server: $schema=../configs/experiment.schema.json
question: Do searches loop where samplers and people do not?
# After Holtzman et al. 2020.
include: ../configs/gpt2.yaml
# This file is not included. configs/prompts/README.md says how to make it.
prompts: ../configs/prompts/wikitext.jsonl
max_new_tokens: 200
samples: 1
sweep:
  - strategy: [reference, greedy, ancestral]
  - {strategy: beam, beam_width: 16}
  - include: [../configs/presets/top-k.yaml, ../configs/presets/nucleus.yaml]
baseline: {strategy: reference}
# The references are passages, and no answers to be marked.
show: [loop_rate, rep_4, perplexity, length]
