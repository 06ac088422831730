// Rotary position embeddings, from their settings in config.json.
//
// Frequencies are rounded to float32 at the same steps as in transformers. An angle is a position
// times a frequency, so at long positions the last bit of a frequency shows.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "decodelab/model/families/family.h"

namespace decodelab {
namespace {

constexpr size_t kMaxRotated = 4096;
constexpr double kFullTurn = 2 * std::numbers::pi;
constexpr const char* kOriginalContext = "original_max_position_embeddings";

// theta^(2i / rotated) for each pair i: the positions that it takes to turn by one radian.
std::vector<float> Timescales(double theta, size_t rotated) {
  std::vector<float> timescales;
  for (size_t i = 0; i < rotated; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(rotated);
    timescales.push_back(static_cast<float>(std::pow(theta, double{exponent})));
  }
  return timescales;
}

Rotary Unscaled(const std::vector<float>& timescales) {
  Rotary rotary;
  for (const float timescale : timescales) rotary.frequencies.push_back(1 / timescale);
  return rotary;
}

Rotary Linear(const ModelConfig& rope, const std::vector<float>& timescales) {
  const auto factor = static_cast<float>(rope.Number("factor"));
  Rotary rotary = Unscaled(timescales);
  for (float& frequency : rotary.frequencies) frequency /= factor;
  return rotary;
}

// Pairs that turn often within the original context stay as they are, those that turn seldom are
// slowed by `factor`, and those between are blended.
Rotary Llama3(const ModelConfig& rope, const std::vector<float>& timescales, double original) {
  const auto factor = static_cast<float>(rope.Number("factor"));
  const double low = rope.Number("low_freq_factor");
  const double high = rope.Number("high_freq_factor");
  if (high < low) Refuse("high_freq_factor must be at least low_freq_factor");
  Rotary rotary = Unscaled(timescales);
  for (float& frequency : rotary.frequencies) {
    const double turns = original * frequency / kFullTurn;
    if (turns >= high) continue;
    const auto kept = static_cast<float>(turns <= low ? 0 : (turns - low) / (high - low));
    frequency = (1 - kept) * frequency / factor + kept * frequency;
  }
  return rotary;
}

// YaRN (Peng et al. 2023) blends likewise, but along the index of the pair.
Rotary Yarn(const ModelConfig& rope, const std::vector<float>& timescales, size_t rotated,
            double original, double factor) {
  const double theta = rope.Number("rope_theta");
  const auto pair_that_turns = [&](double turns) {
    const double timescale = original / (turns * kFullTurn);
    return static_cast<double>(rotated) * std::log(timescale) / (2 * std::log(theta));
  };
  double first = pair_that_turns(rope.Number("beta_fast", 32));
  double last = pair_that_turns(rope.Number("beta_slow", 1));
  if (rope.WithDefaults({{"truncate", true}}).Flag("truncate")) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, static_cast<double>(rotated - 1));
  if (first == last) last += 0.001;

  Rotary rotary;
  for (size_t i = 0; i < timescales.size(); ++i) {
    const double along = (static_cast<double>(i) - first) / (last - first);
    const auto slowed = static_cast<float>(std::clamp(along, 0.0, 1.0));
    const float fast = 1 / timescales[i];
    const float slow = 1 / (static_cast<float>(factor) * timescales[i]);
    rotary.frequencies.push_back(slowed * slow + (1 - slowed) * fast);
  }

  const auto gain = [&](double strength) {
    return 1 + 0.1 * strength * std::log(std::max(factor, 1.0));
  };
  double amplitude = gain(1);
  if (rope.Has("mscale") && rope.Has("mscale_all_dim")) {
    amplitude = gain(rope.Number("mscale")) / gain(rope.Number("mscale_all_dim"));
  }
  rotary.amplitude = static_cast<float>(rope.Number("attention_factor", amplitude));
  return rotary;
}

// LongRoPE's table for sequences within the original context.
Rotary LongRope(const ModelConfig& rope, const std::vector<float>& timescales, double original,
                double factor) {
  const std::vector<Json> slowdowns = rope.List("short_factor", timescales.size());
  Rotary rotary;
  for (size_t i = 0; i < timescales.size(); ++i) {
    if (!slowdowns[i].is_number() || slowdowns[i] <= 0) {
      Refuse("short_factor must hold positive numbers, not {}", DumpJson(slowdowns[i]));
    }
    rotary.frequencies.push_back(1 / (slowdowns[i].get<float>() * timescales[i]));
  }
  const double amplitude = std::sqrt(1 + std::log(std::max(factor, 1.0)) / std::log(original));
  rotary.amplitude = static_cast<float>(rope.Number("attention_factor", amplitude));
  return rotary;
}

// How many elements of a head are rotated.
size_t RotatedElements(const ModelConfig& rope, size_t head_size) {
  const double fraction = rope.Number("partial_rotary_factor", 1);
  if (fraction > 1) Refuse("partial_rotary_factor must be at most 1, not {}", fraction);
  const auto rotated = static_cast<size_t>(static_cast<double>(head_size) * fraction);
  if (rotated + rotated % 2 > head_size || rotated > kMaxRotated) {
    Refuse("a head of {} elements cannot be rotated; its size must be even, and at most {}",
           head_size, kMaxRotated);
  }
  return rotated;
}

Rotary RotaryOfItsType(const ModelConfig& rope, Architecture& architecture) {
  const size_t rotated = RotatedElements(rope, architecture.head_size);
  const std::vector<float> timescales = Timescales(rope.Number("rope_theta"), rotated);
  const std::string type = RopeType(rope);
  // `dynamic` differs from the default only past the context.
  if (type == "default" || type == "dynamic") return Unscaled(timescales);
  if (type == "linear") return Linear(rope, timescales);

  const size_t original_context = rope.Size(kOriginalContext, architecture.context);
  const auto original = static_cast<double>(original_context);
  const double factor = rope.Number("factor", static_cast<double>(architecture.context) / original);
  if (type == "llama3") return Llama3(rope, timescales, original);
  if (type == "yarn") return Yarn(rope, timescales, rotated, original, factor);
  if (type == "longrope") {
    // Past the original context, LongRoPE rotates a sequence's earlier positions anew. A tree
    // shares their keys with shorter sequences, so the context ends there.
    architecture.context = std::min(architecture.context, original_context);
    return LongRope(rope, timescales, original, factor);
  }
  RefuseUnimplemented("rope_type", type, "default, linear, dynamic, llama3, yarn and longrope");
}

}  // namespace

ModelConfig RopeSettings(const ModelConfig& config) {
  ModelConfig rope = config.Section("rope_scaling");
  if (rope.json().empty()) rope = config.Section("rope_parameters");
  for (const auto& [key, value] : rope.json().items()) {
    if (value.is_object()) RefuseUnimplemented("rope_parameters", key, "one table for all layers");
  }
  if (config.Has(kOriginalContext)) {
    rope = rope.With({{kOriginalContext, config[kOriginalContext]}});
  }
  return rope.WithDefaults({{"rope_theta", config.Number("rope_theta", 1e4)},
                            {"partial_rotary_factor", config["partial_rotary_factor"]}});
}

std::string RopeType(const ModelConfig& rope) {
  return rope.Text("rope_type", rope.Text("type", "default"));
}

Rotary ReadRotary(const ModelConfig& rope, Architecture& architecture) {
  Rotary rotary = RotaryOfItsType(rope, architecture);
  bool finite = std::isfinite(rotary.amplitude);
  for (const float frequency : rotary.frequencies) {
    finite = finite && std::isfinite(frequency * static_cast<float>(architecture.context));
  }
  if (!finite) {
    Refuse(
        "the rotary settings give a rotation that is infinite or undefined; check rope_theta, the "
        "factors and {}",
        kOriginalContext);
  }
  return rotary;
}

void RotateAllLayers(const ModelConfig& rope, Architecture& architecture) {
  const Rotary rotary = ReadRotary(rope, architecture);
  for (LayerAttention& layer : architecture.layers) layer.rotary = rotary;
}

}  // namespace decodelab
