name: "format-1"
model: "lab/tiny"
seed: 0
repeats: 1
max_new_tokens: 3
samples: 2
record: ["rank", "prompt_logprobs"]
strategy: ["ancestral", "stochastic_beam", "arithmetic"]
prompts:
  - {id: "007", prompt: "the cat", reference: " sat"}
  - {id: "2", prompt: "a dog"}
