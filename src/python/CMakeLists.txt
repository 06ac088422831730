if(NOT DECODELAB_WHEEL AND IS_ABSOLUTE ${DECODELAB_PYTHON})
  set(Python_EXECUTABLE ${DECODELAB_PYTHON})
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -I -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind REQUIRED CONFIG)

file(GLOB sources CONFIGURE_DEPENDS extension/*.cc)
if(DECODELAB_WHEEL)
  # With nanobind's own code in a package of its own, one file serves every Python from 3.10.
  nanobind_add_module(decodelab_python NB_SUPPRESS_WARNINGS BACKEND_MODULE nanobind_backend ${sources})
  # The process has one libstdc++, which is the system's and may be old. What that lacks comes from
  # the compiler's archive, and like all else stays hidden from other modules.
  set(CMAKE_CXX_STANDARD_LIBRARIES "\"$ENV{DECODELAB_OLD_LIBSTDCXX}\" -l:libstdc++.a -l:libgcc.a -lm")
  target_link_options(decodelab_python PRIVATE -nostdlib++ LINKER:-Bsymbolic LINKER:-soname,libdecodelab_core.so
                      LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/extension/exports.txt)
  # The LibTorch module links to this one, and calls kernels that nothing here does.
  set_property(TARGET decodelab_python PROPERTY LINK_LIBRARY_OVERRIDE "WHOLE_ARCHIVE,decodelab")
  set(package decodelab)
else()
  nanobind_add_module(decodelab_python NB_SUPPRESS_WARNINGS ${sources})
  set(package ${DECODELAB_PYTHON_FOLDER}/decodelab)
  file(RELATIVE_PATH to_library /${package} /lib)
  set_target_properties(decodelab_python PROPERTIES INSTALL_RPATH $ORIGIN/${to_library})
endif()
target_link_libraries(decodelab_python PRIVATE decodelab decodelab_private)
decodelab_compile_in_units(decodelab_python)
set_target_properties(decodelab_python PROPERTIES OUTPUT_NAME _core
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${package})

# The build has the package too, as links to its source.
file(GLOB modules CONFIGURE_DEPENDS decodelab/*.py decodelab/*.pyi decodelab/py.typed)
set(transformers ${CMAKE_CURRENT_SOURCE_DIR}/decodelab/_transformers)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${package})
foreach(source IN LISTS modules ITEMS ${PROJECT_SOURCE_DIR}/analysis ${transformers})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${PROJECT_BINARY_DIR}/${package}/${name} SYMBOLIC)
endforeach()

set(folders ${PROJECT_SOURCE_DIR}/analysis ${transformers})
if(DECODELAB_WHEEL)
  list(APPEND folders child ${PROJECT_SOURCE_DIR}/configs ${PROJECT_SOURCE_DIR}/experiments
       $ENV{DECODELAB_LICENSES})
  # What decodelab/_torch_module.py compiles.
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/src/decodelab DESTINATION ${package}/torch_source COMPONENT python
          FILES_MATCHING PATTERN *.h REGEX "/backends/torch/[^/]+$")
endif()
install(TARGETS decodelab_python LIBRARY DESTINATION ${package} COMPONENT python)
install(FILES ${modules} DESTINATION ${package} COMPONENT python)
install(DIRECTORY ${folders} DESTINATION ${package} COMPONENT python
        PATTERN __pycache__ EXCLUDE PATTERN wikitext.jsonl EXCLUDE)
