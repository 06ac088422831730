# yaml-language-server: $schema=../configs/experiment.schema.json
question: What do narrower numbers and a smaller model change in reasoning?
include: ../configs/word-problems.yaml
model: HuggingFaceTB/SmolLM2-360M-Instruct@a10cc1512eabd3dde888204e902eca88bddb4951
temperature: 0.6
samples: 4
others:
  exact: {model: HuggingFaceTB/SmolLM2-360M-Instruct@a10cc1512eabd3dde888204e902eca88bddb4951, precision: float32, kv_precision: auto}
compare_with: exact
plugins: [../configs/plugins/where_kl_lies.py]
sweep:
  - {precision: [float32, int16, bfloat16]}
  - {kv_precision: float16}
  - {model: HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac}
show: [accuracy, kl, top1_agreement, changed_rate]
