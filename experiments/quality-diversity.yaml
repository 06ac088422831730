# yaml-language-server: $schema=../configs/experiment.schema.json
# Which strategy gives the likeliest text for its diversity? After Kool et al. 2019.
include: ../configs/gpt2.yaml
# This file is not included. configs/prompts/README.md says how to make it.
prompts: ../configs/prompts/wikitext.jsonl
samples: 8
max_new_tokens: 12
sweep:
  - strategy: [ancestral, stochastic_beam, coupled_ancestral, incremental, arithmetic]
    temperature: [0.2, 0.5, 0.8]
  - {strategy: diverse_beam, diversity_penalty: [0.5, 2, 8]}
  - {strategy: mirostat, mirostat_tau: [2, 4]}
  - strategy: [beam, greedy, contrastive, reference]
baseline: {strategy: ancestral, temperature: 0.5}
# The references are passages, and no answers to be marked.
show: [duplicate_rate, distinct_2, mass_covered, model_logprob_per_token]
