# yaml-language-server: $schema=../configs/experiment.schema.json
question: Does asking a chat model for variety give as much of it as sampling without replacement does?
model: HuggingFaceTB/SmolLM2-135M-Instruct
prompts: ../configs/prompts/requests.txt
chat: true
max_new_tokens: 16
samples: 8
temperature: 0.5
sweep:
  system: [Answer in a few words., Give a short and unusual answer.]
  strategy: [ancestral, stochastic_beam]
baseline: {strategy: ancestral, system: Answer in a few words.}
