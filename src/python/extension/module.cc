// decodelab._core, whose types are in decodelab/_core.pyi.
#include "decodelab/base/system/build.h"
#include "decodelab/base/system/host.h"
#include "python/extension/call.h"

namespace decodelab {
namespace {

std::filesystem::path ModuleForPipsTorch() {
  const nb::gil_scoped_acquire gil;
  const nb::module_ finder = nb::module_::import_("decodelab._torch_module");
  const nb::object wants_to_stop = nb::cpp_function([] { return PendingSignal() != 0; });
  try {
    return nb::cast<std::filesystem::path>(finder.attr("find_module")(wants_to_stop));
  } catch (const nb::python_error& error) {
    ThrowIfInterrupted();
    if (error.matches(finder.attr("NoModuleError"))) {
      throw UserError(nb::str(error.value()).c_str());
    }
    throw std::runtime_error(error.what());
  }
}

void SetHost(const std::vector<std::filesystem::path>& program,
             const std::vector<std::filesystem::path>& python, bool has_torch_source) {
  ThisHost().program.assign(program.begin(), program.end());
  ThisHost().python.assign(python.begin(), python.end());
  ThisHost().transformers = ImportForLibrary;
  if (has_torch_source) ThisHost().torch_module = ModuleForPipsTorch;
}

void BindModule(nb::module_& module) {
  nb::set_leak_warnings(false);  // A user's objects may well outlive the module.
  TranslateErrors();
  module.def("version", Version).def("set_host", SetHost).def("build_part", BuildPart);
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
