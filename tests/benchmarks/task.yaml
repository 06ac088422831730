# The task sweep: short answers to questions that each follow three shared examples.
# `./dev bench task` gives it the model and the prompts. CTranslate2 draws as many sequences.
samples: 16
max_new_tokens: 6
stop: [".", "\n"]
sweep:
  strategy: [ancestral, stochastic_beam]
  temperature: [0.3, 0.6]
