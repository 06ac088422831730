# yaml-language-server: $schema=../configs/experiment.schema.json
question: Does sampling without replacement help a larger model to reason?
include: reasoning-replacement.yaml
model: HuggingFaceTB/SmolLM2-1.7B-Instruct@31b70e2e869a7173562077fd711b654946d38674
sweep:
  - {strategy: [ancestral, stochastic_beam, arithmetic], temperature: [0.2, 1.0]}
  - {strategy: stochastic_beam, distinct_until: 4, temperature: [0.2, 1.0]}
