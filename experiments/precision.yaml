# yaml-language-server: $schema=../configs/experiment.schema.json
question: How far do int16, bfloat16 and a float16 cache move SmolLM2?
model: HuggingFaceTB/SmolLM2-135M
prompts: ../configs/prompts/openings.txt
samples: 4
max_new_tokens: 48
others:
  exact: {precision: float32, kv_precision: auto}
compare_with: exact
show: [kl_per_token, top1_agreement, acceptance_rate, changed_rate]
sweep:
  zip:
    precision: [float32, int16, bfloat16, float32]
    kv_precision: [auto, auto, auto, float16]
