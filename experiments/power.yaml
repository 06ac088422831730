# yaml-language-server: $schema=../configs/experiment.schema.json
question: Does exact sampling from a power answer better than a low temperature?
include: ../configs/two-models.yaml
prompts: ../configs/tasks/facts.jsonl
max_new_tokens: 6
stop: [".", "\n"]
# Step by step, which is how ancestral draws, a power of 4 is a temperature of 1/4.
power: [2, 4]
sweep:
  - {strategy: [ancestral, astar], samples: 64, repeats: 8}
  - strategy: smc
    zip: {samples: [4, 16], repeats: [64, 16]}
  - {strategy: mcmc, mcmc_steps: [2, 8], samples: 64, repeats: 4}
baseline: {strategy: ancestral, samples: 64, repeats: 8}
show: [accuracy, text_distance, rows_at_K, tokens_at_K]
