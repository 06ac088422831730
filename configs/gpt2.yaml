# GPT-2 small, pinned, so that a study cannot change under its readers.
model: openai-community/gpt2@607a30d783dfa663caf39e06633721c8d4cfcd7e
