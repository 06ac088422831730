# Top-k sampling with the k of GPT-2's own samples.
strategy: ancestral
top_k: 40
