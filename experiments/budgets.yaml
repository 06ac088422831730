# yaml-language-server: $schema=../configs/experiment.schema.json
question: What does each further token of thought buy?
model: HuggingFaceTB/SmolLM2-360M-Instruct
prompts: ../configs/tasks/arithmetic.jsonl
limit: 48
chat: true
template: "{prompt} Think step by step, and explain each step."
temperature: 0.7
samples: 4
force: "\nThe answer is $\\boxed{"
answer_budget: 5
by: steps
sweep:
  thinking_budget: {from: 50, to: 400, step: 50}
