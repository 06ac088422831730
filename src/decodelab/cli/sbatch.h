// The options that a user passes on to sbatch, and what sbatch answers.
#pragma once

#include <optional>
#include <string>

#include "decodelab/api/settings.h"

namespace decodelab {

class SbatchOptions {
 public:
  explicit SbatchOptions(Strings words) : words_(std::move(words)) {}

  [[nodiscard]] const Strings& words() const { return words_; }
  [[nodiscard]] bool AsksForMemory() const;
  [[nodiscard]] bool AsksForCores() const;
  [[nodiscard]] bool AsksForGpus() const;

  // Removes an option, however it is written, and returns its last value.
  std::optional<std::string> Take(std::string_view name, char letter);
  void RemoveSwitch(std::string_view name, char letter);
  // Removes the requests for GPUs, and the options that mean nothing without one.
  void RemoveGpus();

 private:
  Strings words_;
};

// What `sbatch --parsable` prints.
struct SubmittedJob {
  explicit SubmittedJob(std::string_view output);

  std::string id;       // Empty if the job was refused.
  std::string cluster;  // Empty unless sbatch chose one.
};

}  // namespace decodelab
