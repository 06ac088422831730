# yaml-language-server: $schema=../configs/experiment.schema.json
question: Where in a worked solution is the answer decided?
model: HuggingFaceTB/SmolLM2-360M-Instruct
prompts: ../configs/tasks/arithmetic.jsonl
limit: 12
chat: true
template: "{prompt} Think step by step."
temperature: 0.7
max_new_tokens: 400
strategy: fork
fork_at: sentence
samples: 8
