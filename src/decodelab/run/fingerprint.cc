#include "decodelab/run/fingerprint.h"

#include <link.h>

#include <algorithm>
#include <set>

#include "decodelab/base/system/caller.h"
#include "decodelab/base/values.h"
#include "decodelab/decoding/constraints/model_constraints.h"
#include "decodelab/decoding/transforms/transform_chain.h"

namespace decodelab {
namespace {

std::vector<std::string> ListLoadedLibraries() noexcept {
  std::vector<std::string> names;
  const auto add = [](dl_phdr_info* library, size_t /*size*/, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &names);
  return names;
}

// It is taken at the start, since what is opened later, such as LibTorch, depends on the flags.
const std::vector<std::string> kLibrariesAtStart = ListLoadedLibraries();

// The shared libraries that the program is linked to, except those that lie beside the C and C++
// runtimes. A user's strategies may be in any of them.
std::vector<std::filesystem::path> OwnLibraries() {
  std::vector<std::filesystem::path> libraries;
  std::set<std::filesystem::path> runtime_folders;
  for (const std::filesystem::path name : kLibrariesAtStart) {
    std::error_code missing;  // The list also names the program itself and the kernel's library.
    const std::filesystem::path path = std::filesystem::canonical(name, missing);
    if (missing) continue;
    libraries.push_back(path);
    if (name.stem() == "libc.so" || name.stem() == "libstdc++.so") {
      runtime_folders.insert(path.parent_path());
    }
  }
  std::erase_if(libraries, [&](const std::filesystem::path& library) {
    return runtime_folders.contains(library.parent_path());
  });
  return libraries;
}

const std::string& ExecutableHash() {
  static const std::string kHash = [] {
    Hasher hasher;
    hasher.File("/proc/self/exe");
    for (const std::filesystem::path& library : OwnLibraries()) hasher.File(library);
    return hasher.Hex();
  }();
  return kHash;
}

Settings EffectiveSettings(const Settings& cell, const Keys& keys) {
  Settings effective;
  for (const auto& [name, value] : cell.values()) {
    if (keys.Find(name).in_fingerprint) effective.Set(name, value);
  }
  // These two values were the defaults of format 2, so its keys left them out. They are still left
  // out, and any other value is hashed, so that its sets are found.
  const Strategy& strategy = keys.registry().FindStrategy(cell.Get(option::kStrategy));
  for (const auto& [option, unnamed] :
       {std::pair(&option::kAnswerType, "text"), std::pair(&option::kAnswerMatch, "first")}) {
    if (!NeedsAnswers(strategy, cell)) continue;
    effective.Set(*option, cell.Get(*option));
    if (cell.Get(*option) == unnamed) effective.Erase(option->name);
  }
  Strings record = cell.Get(option::kRecord);
  std::erase(record, kPromptLogprobs);
  std::ranges::sort(record);
  effective.Erase(option::kRecord.name);
  if (!record.empty()) effective.Set(option::kRecord, record);
  return effective;
}

}  // namespace

bool RecordsPromptLogprobs(const Settings& cell) {
  return std::ranges::count(cell.Get(option::kRecord), kPromptLogprobs) > 0;
}

std::string CellFingerprint(const Settings& cell, const ModelEntry& model, size_t end_token_count,
                            const Keys& keys, bool has_tokens_without_bytes) {
  const Registry& registry = keys.registry();
  const Strategy& strategy = registry.FindStrategy(cell.Get(option::kStrategy));
  Hasher hasher;
  hasher.Field(model.weights_hash).Field(model.tokenizer_hash).Number(strategy.revision);
  for (const Settings effective = EffectiveSettings(cell, keys);
       const auto& [name, value] : effective.values()) {
    hasher.Field(name).Field(ShowValue(value));
  }
  // With several end tokens, the first release's beam searches took too few candidates. Hashing the
  // count keeps those stored sets from being reused, and changes no other key.
  const bool searches =
      strategy.size == Size::kBeam && strategy.guarantee == Guarantee::kDeterministic;
  if (searches && end_token_count > 1) hasher.Number(end_token_count);
  // Each of these later rules changed the samples of some cells. It is hashed only for those cells,
  // so that the stored sets of all others are still found.
  const TransformChain chain(registry.transforms(), cell);
  const bool constrained = IsConstrained(registry.constraints(), cell);
  if (constrained && has_tokens_without_bytes) hasher.Field("only tokens with bytes");
  if (chain.defers_temperature()) hasher.Field("temperature 0 comes last");
  if (cell.Get(option::kMaskFirst) && MaskOrderMatters(strategy, chain, cell, constrained)) {
    hasher.Field("the mask comes first");
  }

  // A user's code may state a fingerprint. If it does not, Python's Caller makes one, and a C++
  // program is hashed whole.
  bool needs_executable = false;
  const auto add_code = [&](const std::string& name, const std::string& fingerprint, bool is_ours) {
    if (!fingerprint.empty()) {
      hasher.Field(name).Field(fingerprint);
    } else if (!is_ours && CurrentCaller() != nullptr) {
      hasher.Field(name).Field(CurrentCaller()->FingerprintOf(name));
    } else if (!is_ours) {
      needs_executable = true;
    }
  };
  add_code(strategy.name, strategy.fingerprint, registry.IsBuiltin(strategy));
  for (const Transform& transform : registry.transforms()) {
    const std::string& name = transform.setting.name;
    if (cell.Has(name)) add_code(name, transform.fingerprint, registry.IsBuiltin(transform));
  }
  for (const Constraint& constraint : registry.constraints()) {
    const Settings own = OwnSettings(constraint, cell);
    if (own.values().empty()) continue;
    const std::string& name =
        constraint.first_is_switch ? constraint.settings[0].name : own.values().begin()->first;
    // Our own constraint states a fingerprint, so it needs no exception.
    add_code(name, constraint.fingerprint, /*is_ours=*/false);
  }
  return hasher.Field(needs_executable ? ExecutableHash() : "").Hex();
}

}  // namespace decodelab
