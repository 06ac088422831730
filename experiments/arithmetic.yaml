# yaml-language-server: $schema=../configs/experiment.schema.json
question: Does a vote over a chat model's final numbers beat one draw?
model: HuggingFaceTB/SmolLM2-135M-Instruct
chat: true
prompts: ../configs/tasks/arithmetic.jsonl
max_new_tokens: 96
temperature: 0.7
samples: 8
select: [vote, likeliest]
sweep:
  strategy: [ancestral, stochastic_beam, greedy]
