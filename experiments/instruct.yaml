# yaml-language-server: $schema=../configs/experiment.schema.json
question: Where does SmolLM2's Instruct form depart from the model that it was tuned from?
model: HuggingFaceTB/SmolLM2-135M-Instruct
prompts: ../configs/prompts/requests.txt
chat: true
samples: 4
max_new_tokens: 96
others:
  base: {model: HuggingFaceTB/SmolLM2-135M}
compare_with: base
