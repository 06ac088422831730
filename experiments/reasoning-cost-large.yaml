# yaml-language-server: $schema=../configs/experiment.schema.json
question: When does a larger model decide its answer, and what can be saved?
include: reasoning-cost.yaml
model: HuggingFaceTB/SmolLM2-1.7B-Instruct@31b70e2e869a7173562077fd711b654946d38674
sweep:
  - samples: 8
    thinking_budget: [-1, 64, 96, 128]
    force: "\nThe answer is $\\boxed{"
    answer_budget: 5
  - {strategy: fork, fork_at: sentence, samples: 4}
baseline: {strategy: ancestral, samples: 8, thinking_budget: -1}
at: [1, 2, 3, 4, 6, 8]
