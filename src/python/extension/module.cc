// decodelab._core, whose types are in decodelab/_core.pyi.
#include "decodelab/system/build.h"
#include "decodelab/system/host.h"
#include "python/extension/call.h"

namespace decodelab {
namespace {

void SetHost(const std::vector<std::filesystem::path>& program,
             const std::vector<std::filesystem::path>& python,
             const std::filesystem::path& certificates) {
  ThisHost().program.assign(program.begin(), program.end());
  ThisHost().python.assign(python.begin(), python.end());
  ThisHost().certificates = certificates;
}

void BindModule(nb::module_& module) {
  nb::set_leak_warnings(false);  // A user's objects may well outlive the module.
  TranslateErrors();
  module.def("version", Version).def("set_host", SetHost);
  nb::class_<Call> call(module, "Call");
  call.def(nb::init<nb::object, bool, bool>(), nb::arg("fingerprints"), nb::arg("takes_warnings"),
           nb::arg("takes_progress"))
      .def("stop", &Call::Stop)
      .def("take_warnings", &Call::TakeWarnings)
      .def("progress", &Call::progress)
      .def("take_failure", &Call::TakeFailure);
  BindSearch(module, call);
  BindPlugins(module, call);
  BindCommands(module, call);
}

}  // namespace
}  // namespace decodelab

NB_MODULE(_core, module) { decodelab::BindModule(module); }
