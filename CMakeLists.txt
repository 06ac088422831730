cmake_minimum_required(VERSION 3.28)
project(
  decodelab
  VERSION 0.1.0
  DESCRIPTION "Experiments on how language models decode"
  LANGUAGES CXX)

option(DECODELAB_TESTS "Build the tests, the benchmarks and the example" ${PROJECT_IS_TOP_LEVEL})
option(DECODELAB_TORCH "Build the module that needs LibTorch" ON)
option(DECODELAB_PYTHON_PACKAGE "Build the Python package, which also loads plug-ins" OFF)
option(DECODELAB_ON_DEMAND "Build the program without the LibTorch module, until that is asked for" OFF)
option(DECODELAB_WHEEL "Put the whole library into the Python package; see packaging/build_wheel" OFF)
set(DECODELAB_PYTHON_FOLDER lib/python CACHE STRING "Where the Python package goes, in the prefix")
option(DECODELAB_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(DECODELAB_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(DECODELAB_UNITY "Compile neighbouring files together, which is several times quicker" ON)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# The build has bin/ and lib/ as an installation does, so one search path serves both. Otherwise CMake
# pads the path with empty entries, and those make the loader search the working directory.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

# Optimised even inside a project that sets no build type.
add_compile_options($<$<NOT:$<CONFIG:Debug>>:-O2>)
# Without contraction, the compiler cannot fuse an operation in one copy of a loop and not in
# another, which would break repeatability.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wno-missing-field-initializers)
if(DECODELAB_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
                      -D_GLIBCXX_ASSERTIONS -Wno-maybe-uninitialized)
  add_link_options(-fsanitize=address,undefined)
elseif(DECODELAB_SANITIZE_THREADS)
  add_compile_options(-O1 -g1 -fsanitize=thread -Wno-maybe-uninitialized)
  add_link_options(-fsanitize=thread)
endif()

# Compiles the files of `target` in units, since most of a file's time goes to the headers that it
# shares with its neighbours. A unit is a folder, or the files that were given one UNITY_GROUP. No two
# files of a unit may define the same name.
function(decodelab_compile_in_units target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${DECODELAB_UNITY} UNITY_BUILD_MODE GROUP)
  # GCC takes the files of a unit for headers, and warns of their private types.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  # GCC then collects its garbage only past 1 GB, which saves a tenth of its time.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=1000000>)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    get_property(has_group SOURCE ${source} PROPERTY UNITY_GROUP SET)
    if(NOT has_group)
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(GET folder FILENAME group)
      set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
    endif()
  endforeach()
endfunction()

add_subdirectory(src)
if(DECODELAB_PYTHON_PACKAGE)
  add_subdirectory(src/python)
endif()
if(DECODELAB_WHEEL)
  return()
endif()
if(DECODELAB_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(decodelab-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS decodelab EXPORT decodelab LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(TARGETS decodelab_cli RUNTIME DESTINATION bin)
if(DECODELAB_TORCH)
  install(TARGETS decodelab_torch LIBRARY DESTINATION lib)
endif()
install(EXPORT decodelab NAMESPACE decodelab:: FILE decodelab-config.cmake
        DESTINATION lib/cmake/decodelab)
install(FILES ${PROJECT_BINARY_DIR}/decodelab-config-version.cmake DESTINATION lib/cmake/decodelab)
install(FILES src/decodelab/decodelab.h DESTINATION include/decodelab)
install(DIRECTORY src/decodelab/api DESTINATION include/decodelab)
install(DIRECTORY analysis configs experiments src/python/child DESTINATION share/decodelab
        PATTERN __pycache__ EXCLUDE PATTERN wikitext.jsonl EXCLUDE)
install(FILES packaging/completion.bash DESTINATION share/bash-completion/completions
        RENAME decodelab)
