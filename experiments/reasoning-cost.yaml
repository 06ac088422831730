# yaml-language-server: $schema=../configs/experiment.schema.json
question: When is the answer decided, and what can be saved?
include: ../configs/word-problems.yaml
model: HuggingFaceTB/SmolLM2-360M-Instruct@a10cc1512eabd3dde888204e902eca88bddb4951
precision: int16
temperature: 0.6
record: [top_logprobs]
vote_weight: confidence
until_lead: 3
sweep:
  - samples: 16
    thinking_budget: [-1, 0, 32, 64, 96, 128, 192]
    force: "\nThe answer is $\\boxed{"
    answer_budget: 5
  - {strategy: fork, fork_at: sentence, samples: 8}
baseline: {strategy: ancestral, samples: 16, thinking_budget: -1}
at: [1, 2, 3, 4, 6, 8, 12, 16]
show: [accuracy, length, adaptive_tokens, decided_at]
