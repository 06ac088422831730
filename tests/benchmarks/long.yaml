# `./dev bench traces long_prompt` gives this the model, the prompts and the sizes.
strategy: ancestral
stop_at_eos: false
