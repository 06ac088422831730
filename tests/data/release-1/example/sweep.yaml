prompts: ["The best way to learn a language is", "My grandmother always said that"]
max_new_tokens: 8
sweep:
  strategy: [ancestral, best_of]
  draws: [2, 8]
