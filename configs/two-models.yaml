# GPT-2 small and SmolLM2-135M, pinned, so that a study cannot change under its readers.
model:
  - openai-community/gpt2@607a30d783dfa663caf39e06633721c8d4cfcd7e
  - HuggingFaceTB/SmolLM2-135M@93efa2f097d58c2a74874c7e644dbc9b0cee75a2
