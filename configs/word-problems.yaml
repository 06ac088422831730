# yaml-language-server: $schema=experiment.schema.json
# The task of the studies of reasoning: seven problems from each of the 16 templates.
prompts: tasks/arithmetic.jsonl
reference_field: solution
limit: 112
chat: true
template: "{prompt}\nWork it out step by step. Then end with \"The answer is\" and the number."
max_new_tokens: 384
