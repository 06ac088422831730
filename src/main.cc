// The decodelab program. If it meets Python plug-ins, or needs transformers, it starts again inside
// Python.
#include <unistd.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>

#include "decodelab/base/files.h"
#include "decodelab/base/system/build.h"
#include "decodelab/base/system/host.h"
#include "decodelab/decodelab.h"

namespace decodelab {
namespace {

[[noreturn]] void StartAgainInPython(const Strings& arguments) {
  BuildPart("python");
  const std::filesystem::path script = PythonPackage() / "__main__.py";
  if (!std::filesystem::exists(script)) {
    throw UserError("this installation cannot run Python, since it lacks " + script.string());
  }
  // -s leaves out the user's own packages, which may be built for another Python.
  Strings command{OwnPython(), "-s", script};
  command.insert(command.end(), arguments.begin(), arguments.end());
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  execvp(words[0], words.data());
  throw std::system_error(errno, std::generic_category(), "cannot start " + command[0]);
}

}  // namespace
}  // namespace decodelab

int main(int argc, char** argv) {
  const decodelab::Strings arguments(argv + 1, argv + argc);
  decodelab::ThisHost().load_plugins = [arguments](const auto& /*files*/) -> decodelab::Registry {
    decodelab::StartAgainInPython(arguments);
  };
  decodelab::ThisHost().transformers =
      [arguments](const std::string& cause) -> const decodelab::Transformers& {
    if (decodelab::HasReadPipe()) {
      throw decodelab::UserError(
          cause + ". To run it in transformers with input from a pipe, add --backend transformers");
    }
    decodelab::StartAgainInPython(arguments);
  };
  return decodelab::main(argc, argv);
}
