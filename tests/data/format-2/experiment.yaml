name: "format-2"
model: lab/tiny
seed: 0
repeats: 1
max_new_tokens: 3
samples: 6
constraint: "[{letter}1-3]{2}|[4-9]{4}"
sweep:
  - {strategy: [ancestral, smc, mcmc], power: 1.1}
  - {strategy: [astar, astar_distinct, best_first], max_rows: [0, 18, 99]}
  - {strategy: stochastic_beam, top_k: 100}
prompts: [{id: "007", prompt: "the cat", letter: "a", reference: "a1"}]
