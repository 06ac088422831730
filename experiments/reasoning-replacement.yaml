# yaml-language-server: $schema=../configs/experiment.schema.json
question: Does sampling without replacement help reasoning?
include: ../configs/word-problems.yaml
model: HuggingFaceTB/SmolLM2-360M-Instruct@a10cc1512eabd3dde888204e902eca88bddb4951
precision: int16
samples: 8
temperature: [0.2, 0.6, 1.0]
sweep:
  - {strategy: [ancestral, stochastic_beam, arithmetic]}
  - {strategy: stochastic_beam, distinct_until: 4}
baseline: {strategy: ancestral}
select: vote
at: [1, 2, 3, 4, 5, 6, 7, 8]
show: [hit_at_K, vote_accuracy, tokens_at_K, rows_at_K, duplicate_rate]
