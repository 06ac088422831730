#include "decodelab/cli/sbatch.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

// The value of each is a list of resources, of which GPUs are one kind.
constexpr std::array kResourceLists{"gres", "tres-per-task"};

// A shard, or a share of MPS, is a part of a GPU.
bool NamesGpus(std::string_view resources) {
  return std::ranges::any_of(std::array{"gpu", "shard", "mps"}, [&](const char* kind) {
    return resources.find(kind) != std::string::npos;
  });
}

}  // namespace

bool SbatchOptions::AsksForMemory() const {
  return std::ranges::any_of(words_, [](const std::string& word) {
    return word == "--mem" || word.starts_with("--mem=") || word.starts_with("--mem-per-");
  });
}

bool SbatchOptions::AsksForCores() const {
  const std::string of_task = SbatchOptions(*this).Take("tres-per-task", '\0').value_or("");
  if (of_task.find("cpu") != std::string::npos) return true;
  return std::ranges::any_of(words_, [](const std::string& word) {
    return word.starts_with("--cpus-per-") || word.starts_with("-c");
  });
}

bool SbatchOptions::AsksForGpus() const {
  for (const char* name : kResourceLists) {
    if (NamesGpus(SbatchOptions(*this).Take(name, '\0').value_or(""))) return true;
  }
  return std::ranges::any_of(words_, [](const std::string& word) {
    return word.starts_with("--gpus") || word.starts_with("-G");
  });
}

std::optional<std::string> SbatchOptions::Take(std::string_view name, char letter) {
  const std::string long_form = fmt::format("--{}", name);
  const std::string short_form{'-', letter};
  std::optional<std::string> value;
  Strings kept;
  for (size_t i = 0; i < words_.size(); ++i) {
    const std::string& word = words_[i];
    if (word == long_form || word == short_form) {
      if (i + 1 == words_.size()) Refuse("sbatch's option {} needs a value", word);
      value = words_[++i];
    } else if (word.starts_with(long_form + '=')) {
      value = word.substr(long_form.size() + 1);
    } else if (word.starts_with(short_form)) {
      value = word.substr(short_form.size());
    } else {
      kept.push_back(word);
    }
  }
  words_ = std::move(kept);
  return value;
}

void SbatchOptions::RemoveSwitch(std::string_view name, char letter) {
  std::erase(words_, fmt::format("--{}", name));
  std::erase(words_, std::string{'-', letter});
}

void SbatchOptions::RemoveGpus() {
  Take("gpus", 'G');
  for (const char* name : {"gpus-per-node", "gpus-per-socket", "gpus-per-task", "cpus-per-gpu",
                           "mem-per-gpu", "ntasks-per-gpu", "gpu-bind", "gpu-freq", "gres-flags"}) {
    Take(name, '\0');
  }
  for (const char* name : kResourceLists) {
    Strings others = Split(Take(name, '\0').value_or(""), ',');
    std::erase_if(others, [](const std::string& each) { return each.empty() || NamesGpus(each); });
    if (!others.empty()) words_.push_back(fmt::format("--{}={}", name, fmt::join(others, ",")));
  }
}

SubmittedJob::SubmittedJob(std::string_view output) {
  const Strings fields = Split(Split(Trim(output), '\n')[0], ';');
  id = fields[0];
  if (fields.size() > 1) cluster = fields[1];
}

}  // namespace decodelab
