# yaml-language-server: $schema=../configs/experiment.schema.json
question: What do narrower numbers and a smaller model change in a larger model's reasoning?
include: reasoning-precision.yaml
model: HuggingFaceTB/SmolLM2-1.7B-Instruct@31b70e2e869a7173562077fd711b654946d38674
samples: 2
others:
  exact: {model: HuggingFaceTB/SmolLM2-1.7B-Instruct@31b70e2e869a7173562077fd711b654946d38674, precision: float32, kv_precision: auto}
sweep:
  - {precision: [float32, int16, bfloat16]}
  - {model: HuggingFaceTB/SmolLM2-360M-Instruct@a10cc1512eabd3dde888204e902eca88bddb4951}
