find_package(Boost REQUIRED CONFIG COMPONENTS program_options)
find_package(Eigen3 REQUIRED CONFIG)
find_package(fmt REQUIRED CONFIG)
find_package(hwy REQUIRED CONFIG)
find_library(DECODELAB_ICONV iconv)  # The C library may supply it instead.
find_package(nlohmann_json REQUIRED CONFIG)
find_package(OpenSSL REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp REQUIRED CONFIG)
find_package(ZLIB REQUIRED)
find_library(DECODELAB_PCRE2 pcre2-8 REQUIRED)
find_library(DECODELAB_UTF8PROC utf8proc REQUIRED)
if(DECODELAB_TORCH)
  # Not find_package(Torch): with a CUDA build that demands the CUDA compiler, which nothing here uses.
  find_path(DECODELAB_TORCH_INCLUDE torch/script.h REQUIRED)
  foreach(name torch torch_cpu c10)
    find_library(DECODELAB_LIB_${name} ${name} REQUIRED)
    list(APPEND torch_libraries ${DECODELAB_LIB_${name}})
  endforeach()
  file(STRINGS ${DECODELAB_TORCH_INCLUDE}/../share/cmake/Torch/TorchConfigVersion.cmake torch_version
       LIMIT_COUNT 1 REGEX "PACKAGE_VERSION \"")
  string(REGEX MATCH "[0-9.]+" torch_version "${torch_version}")
endif()
find_program(DECODELAB_PYTHON python3 REQUIRED DOC "A Python with matplotlib, pandas and jinja2")

# Also for the tests, which see the private headers.
add_library(decodelab_private INTERFACE)
target_link_libraries(decodelab_private INTERFACE Boost::headers fmt::fmt hwy::hwy
                                                  nlohmann_json::nlohmann_json Threads::Threads)
# The kernels keep vectors in arrays, which rules out those of unknown size. The other targets left
# out would only repeat a neighbour's code.
target_compile_definitions(
  decodelab_private
  INTERFACE
    "HWY_DISABLED_TARGETS=(HWY_ALL_SVE|HWY_RVV|HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_NEON_BF16)"
)

# decodelab_add_objects(TARGET OPTIMIZATION "FOLDER..."...), with each unit in one pair of quotes.
function(decodelab_add_objects target optimization)
  add_library(${target} OBJECT)
  foreach(unit IN LISTS ARGN)
    separate_arguments(folders UNIX_COMMAND ${unit})
    list(TRANSFORM folders REPLACE "(.+)" "decodelab/\\1/*.cc" OUTPUT_VARIABLE patterns)
    file(GLOB sources CONFIGURE_DEPENDS ${patterns})
    list(GET folders 0 name)
    string(MAKE_C_IDENTIFIER ${name} name)
    set_property(SOURCE ${sources} PROPERTY UNITY_GROUP ${name})
    target_sources(${target} PRIVATE ${sources})
  endforeach()
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:${optimization}>)
  decodelab_compile_in_units(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
  target_compile_options(${target} PRIVATE -fopenmp-simd)  # For `#pragma omp simd`; it links nothing.
  target_link_libraries(${target} PRIVATE ${dependencies})
endfunction()

set(dependencies
    decodelab_private Boost::program_options Eigen3::Eigen
    $<$<BOOL:${DECODELAB_ICONV}>:${DECODELAB_ICONV}> OpenSSL::Crypto yaml-cpp::yaml-cpp ZLIB::ZLIB
    ${DECODELAB_PCRE2} ${DECODELAB_UTF8PROC} ${CMAKE_DL_LIBS})
# Most of the wait for a first result is the compiler's, so each unit is optimised only as far as a
# run would notice. The hot ones work for each token, the warm ones for each sample, and the cold ones
# once. A unit costs about three seconds more than its files, so small folders share one.
decodelab_add_objects(decodelab_hot -O2 "base base/system" "model/tokenizer model/backends model/backends/cpu"
                      "decoding/engine decoding/strategies decoding/transforms")
decodelab_add_objects(decodelab_warm -O1 "decoding/constraints decoding/answers decoding"
                      "results/metrics results/stats results/measure" results/store)
decodelab_add_objects(decodelab_cold -Og "model model/families model/open"
                      "experiment experiment/prompts" "results/findings results/compare"
                      "run run/analyze run/scoring" "cli run/check")
# Highway includes each of these files in itself, once for every instruction set, so they stay apart.
# They are short, and come last to keep every core busy to the end.
decodelab_add_objects(decodelab_kernels -O2 model/backends/cpu/kernels)
set_target_properties(decodelab_kernels PROPERTIES UNITY_BUILD OFF)

if(DECODELAB_WHEEL)
  add_library(decodelab STATIC)
else()
  add_library(decodelab SHARED)
endif()
add_library(decodelab::decodelab ALIAS decodelab)
# Of the templates that several instantiate, the linker keeps the first, which is the fastest.
target_sources(decodelab PRIVATE $<TARGET_OBJECTS:decodelab_kernels> $<TARGET_OBJECTS:decodelab_hot>
                                 $<TARGET_OBJECTS:decodelab_warm> $<TARGET_OBJECTS:decodelab_cold>)
target_include_directories(decodelab PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_compile_features(decodelab PUBLIC cxx_std_20)
target_link_libraries(decodelab PRIVATE "$<BUILD_LOCAL_INTERFACE:${dependencies}>")

set(commit unknown)
if(EXISTS ${PROJECT_SOURCE_DIR}/.git)
  execute_process(COMMAND git rev-parse HEAD --path-format=absolute --git-path logs/HEAD
                  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE git ERROR_QUIET)
  if(git MATCHES "^([0-9a-f]+)\n([^\n]+)")
    set(commit ${CMAKE_MATCH_1})
    if(EXISTS ${CMAKE_MATCH_2})
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_MATCH_2})
    endif()
  endif()
endif()
set(libraries "Boost=${Boost_VERSION},Highway=${hwy_VERSION}")
if(DECODELAB_TORCH)
  string(APPEND libraries ",LibTorch=${torch_version}")
endif()
string(APPEND libraries ",yaml-cpp=${yaml-cpp_VERSION},Eigen=${Eigen3_VERSION}")
string(APPEND libraries ",${CMAKE_CXX_COMPILER_ID}=${CMAKE_CXX_COMPILER_VERSION}")
set_property(
  SOURCE decodelab/base/system/build_facts.cc
  PROPERTY COMPILE_DEFINITIONS
           DECODELAB_VERSION="${PROJECT_VERSION}" DECODELAB_COMMIT="${commit}"
           DECODELAB_LIBRARIES="${libraries}" DECODELAB_SOURCE="${PROJECT_SOURCE_DIR}"
           DECODELAB_PYTHON="${DECODELAB_PYTHON}" DECODELAB_PYTHON_FOLDER="${DECODELAB_PYTHON_FOLDER}")

add_executable(decodelab_cli main.cc)
target_link_libraries(decodelab_cli PRIVATE decodelab)
set_target_properties(decodelab_cli PROPERTIES OUTPUT_NAME decodelab)

if(NOT DECODELAB_TORCH)
  return()
endif()
add_library(decodelab_libtorch INTERFACE)
target_link_libraries(decodelab_libtorch INTERFACE ${torch_libraries})
target_include_directories(decodelab_libtorch SYSTEM INTERFACE ${DECODELAB_TORCH_INCLUDE})
# Opened at run time. LibTorch's headers take long to compile, so its files are compiled as one.
file(GLOB torch_sources CONFIGURE_DEPENDS decodelab/model/backends/torch/*.cc)
add_library(decodelab_torch MODULE ${torch_sources})
target_link_libraries(decodelab_torch PRIVATE decodelab decodelab_private decodelab_libtorch)
# No symbol of libtorch is used, but loading it is what brings in the CUDA operators.
target_link_options(decodelab_torch PRIVATE LINKER:--no-as-needed)
set_target_properties(decodelab_torch PROPERTIES UNITY_BUILD ON)
if(NOT DECODELAB_ON_DEMAND)
  add_dependencies(decodelab_cli decodelab_torch)
endif()
