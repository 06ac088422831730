# yaml-language-server: $schema=../configs/experiment.schema.json
question: Does sampling without replacement help reasoning?
include: ../configs/word-problems.yaml
model: HuggingFaceTB/SmolLM2-360M-Instruct@a10cc1512eabd3dde888204e902eca88bddb4951
precision: int16
samples: 8
sweep:
  - strategy: [ancestral, stochastic_beam, arithmetic]
    zip: &temperatures {temperature: [0.2, 0.6, 1.0], repeats: [3, 1, 1]}
  - strategy: stochastic_beam
    distinct_until: 4
    zip: *temperatures
baseline: {strategy: ancestral}
select: vote
at: [1, 2, 3, 4, 5, 6, 7, 8]
show: [hit_at_K, vote_accuracy, tokens_at_K]
