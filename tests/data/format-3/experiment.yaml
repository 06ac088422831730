name: "format-3"
format_version: 3
model: lab/tiny
seed: 0
repeats: 1
max_new_tokens: 4
answer: "[a-z]"
samples: 2
others: {blank: {template: "A:"}}
sweep:
  - {thinking_budget: 1, force: ab, record: [top_logprobs]}
  - {strategy: stochastic_beam, distinct_until: 1}
  - {strategy: fork, fork_at: 2}
  - {mix: {blank: -0.5}, compare_with: blank}
prompts: [{id: "1", prompt: "the cat", reference: "a"}]
