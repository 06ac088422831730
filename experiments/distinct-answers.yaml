# yaml-language-server: $schema=../configs/experiment.schema.json
question: What does sampling without replacement buy on questions with answers?
include: ../configs/two-models.yaml
prompts: ../configs/tasks/facts.jsonl
max_new_tokens: 6
stop: [".", "\n"]
samples: 32
repeats: 4
sweep:
  - {strategy: [ancestral, stochastic_beam], temperature: [0.3, 0.6, 1.0]}
  - {strategy: incremental, until_certified: true, temperature: [0.3, 0.6, 1.0]}
  - {strategy: greedy}
baseline: {strategy: ancestral}
select: vote
# Many values of K, so that some two cost nearly the same.
at: [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32]
show: [hit_at_K, rows_at_K, vote_accuracy, certified]
