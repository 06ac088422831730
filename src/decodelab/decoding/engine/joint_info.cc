#include "decodelab/decoding/engine/joint_info.h"

#include <algorithm>

namespace decodelab {
namespace {

// A node's list of further slots, or a node of another context's prompt.
constexpr int64_t kTreeBytesPerContext = 256;

// What it takes to feed either of the two.
SequenceTraits MoreDemanding(SequenceTraits a, const SequenceTraits& b) {
  a.has_cache = a.has_cache && b.has_cache;
  a.follows_generate = a.follows_generate || b.follows_generate;
  a.state_positions = std::max(a.state_positions, b.state_positions);
  a.token_bytes = std::max(a.token_bytes, b.token_bytes);
  a.pair_bytes = std::max(a.pair_bytes, b.pair_bytes);
  a.least_bytes_of_several = std::max(a.least_bytes_of_several, b.least_bytes_of_several);
  return a;
}

// A worker's runners take turns, so the memory of their passes is shared. That of a model on the
// CPU cannot be shared with one on a GPU, and it gets the least that it needs.
void AddPasses(const ModelInfo& model, ModelInfo& joint) {
  if (joint.gpu && !model.gpu) {
    joint.cost.fixed_bytes += model.pass_bytes;
    return;
  }
  joint.pass_bytes = std::max(joint.pass_bytes, model.pass_bytes);
  joint.pass_position_bytes = std::max(joint.pass_position_bytes, model.pass_position_bytes);
  if (model.sequences) {
    joint.sequences = MoreDemanding(joint.sequences.value_or(*model.sequences), *model.sequences);
  }
}

void AddModel(const ModelInfo& model, ModelInfo& joint) {
  joint.cost.fixed_bytes += model.cost.fixed_bytes;
  joint.cost.row_bytes += model.cost.row_bytes;
  joint.row_position_bytes += model.row_position_bytes;
  if (model.gpu) {
    GpuInfo& gpu = joint.gpu.value();
    gpu.limit_bytes = std::min(gpu.limit_bytes, model.gpu->limit_bytes);
    gpu.cost.fixed_bytes += model.gpu->cost.fixed_bytes;
    gpu.cost.row_bytes += model.gpu->cost.row_bytes;
  }
  AddPasses(model, joint);
  joint.most_runners = std::min(joint.most_runners, model.most_runners);
  joint.full_batch = std::max(joint.full_batch, model.full_batch);
  joint.shares_positions = joint.shares_positions && model.shares_positions;
  joint.queues_work = joint.queues_work && model.queues_work;
}

void AddPosition(const ModelInfo& model, ModelInfo& joint) {
  joint.cost.position_bytes += model.cost.position_bytes;
  joint.kept_hidden_bytes += model.kept_hidden_bytes;
  if (model.gpu) joint.gpu.value().cost.position_bytes += model.gpu->cost.position_bytes;
}

}  // namespace

ModelInfo JoinModels(std::span<const ModelInfo* const> by_context) {
  const ModelInfo& own = *by_context[0];
  ModelInfo joint{.vocabulary = own.vocabulary,
                  .context = own.context,
                  .end_tokens = own.end_tokens,
                  .hidden_size = own.hidden_size,
                  .extras = own.extras,
                  .full_batch = own.full_batch,
                  .queues_work = own.queues_work,
                  .rows_to_take_turns = own.rows_to_take_turns,
                  .contexts = by_context.size()};
  for (const ModelInfo* model : by_context) {
    if (model->gpu && !joint.gpu) joint.gpu = GpuInfo{model->gpu->name, model->gpu->limit_bytes};
  }
  for (auto model = by_context.begin(); model != by_context.end(); ++model) {
    AddPosition(**model, joint);
    if (std::find(by_context.begin(), model, *model) != model) continue;
    AddModel(**model, joint);
    if (*model != &own) joint.other_vocabularies += (*model)->vocabulary;
  }
  joint.cost.position_bytes += (std::ssize(by_context) - 1) * kTreeBytesPerContext;
  return joint;
}

}  // namespace decodelab
