name: "format-2-marks"
model: "lab/tiny"
seed: 0
repeats: 1
max_new_tokens: 3
samples: 3
constraint: "[1-9] [1-9]"
judge: "lab/tiny"
select: "vote"
sweep:
  - {strategy: "ancestral", top_k: 200}
  - {strategy: "incremental", until_certified: true}
prompts: [{id: "1", prompt: "the cat", reference: "5"}]
