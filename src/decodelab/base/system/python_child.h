// The Python program of src/python/child, which does what Python's libraries do best.
#pragma once

#include <optional>
#include <string>

#include "decodelab/base/system/process.h"

namespace decodelab {

// One task of that program. src/python/child/replies.py describes the lines that it prints.
class PythonChild {
 public:
  // `task` names a module there, which reads `input` on its stdin. `purpose` completes the sentence
  // "Python is needed to ...".
  PythonChild(const std::string& task, const std::string& input, std::string purpose);

  // The next line of the task's output, without its line break, or nothing once it has succeeded.
  // Its warnings are passed on, and its refusal is thrown as a UserError. So is a missing package.
  std::optional<std::string> NextLine();
  // As from ChildProcess::Wait, once NextLine has seen it end. Until then it is 0.
  [[nodiscard]] int status() const { return status_; }

 private:
  std::string purpose_;
  std::optional<ChildProcess> process_;  // Empty once it has ended.
  int status_ = 0;
};

}  // namespace decodelab
