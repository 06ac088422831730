# yaml-language-server: $schema=../configs/experiment.schema.json
question: Which strategy gives the most diverse text for its likelihood?
# After Kool et al. 2019.
include: ../configs/gpt2.yaml
prompts: ../configs/prompts/headline.txt
samples: 8
max_new_tokens: 12
sweep:
  - {strategy: diverse_beam, diversity_penalty: [0.5, 2, 8]}
  - strategy: [stochastic_beam, ancestral, coupled_ancestral, incremental, arithmetic]
    temperature: [0.2, 0.5, 0.8]
  - {strategy: mirostat, mirostat_tau: [2, 4]}
  - strategy: [beam, greedy, contrastive]
baseline: {strategy: ancestral, temperature: 0.2}
show: [distinct_2, model_logprob_per_token, model_rows]
