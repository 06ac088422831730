find_package(benchmark REQUIRED CONFIG)
find_package(Boost REQUIRED CONFIG)
find_package(GTest REQUIRED CONFIG)

# These programs are never installed, and some tests copy them elsewhere.
set(CMAKE_INSTALL_RPATH ${PROJECT_BINARY_DIR}/lib)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cc)
list(FILTER test_sources EXCLUDE REGEX "/backends/torch/[^/]+$")
if(DECODELAB_SANITIZE_THREADS)  # Only the tests of the engine and the thread pool run there.
  list(FILTER test_sources INCLUDE REGEX "/(base|engine)/[^/]+$")
endif()
add_executable(decodelab_tests ${test_sources})
target_include_directories(decodelab_tests PRIVATE .)
target_compile_options(decodelab_tests PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)  # Quicker to compile.
decodelab_compile_in_units(decodelab_tests)
target_link_libraries(decodelab_tests PRIVATE decodelab decodelab_private GTest::gmock_main)
add_test(NAME unit COMMAND decodelab_tests)

# Apart from the others, since it is linked to LibTorch.
file(GLOB torch_test_sources CONFIGURE_DEPENDS model/backends/torch/*_test.cc)
add_executable(decodelab_torch_tests ${torch_test_sources})
set_target_properties(decodelab_torch_tests PROPERTIES UNITY_BUILD ON)
target_compile_options(decodelab_torch_tests PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
target_include_directories(decodelab_torch_tests PRIVATE .)
target_link_libraries(decodelab_torch_tests PRIVATE decodelab decodelab_private decodelab_libtorch
                                                    GTest::gmock_main)
add_test(NAME torch COMMAND decodelab_torch_tests)

add_executable(decodelab_example ../docs/example/main.cc)
target_link_libraries(decodelab_example PRIVATE decodelab::decodelab)

# The example as the first release had it. It is never edited.
add_executable(decodelab_released_example data/release-1/example/main.cc)
target_link_libraries(decodelab_released_example PRIVATE decodelab::decodelab)

add_executable(decodelab_plugins plugins/main.cc)
target_link_libraries(decodelab_plugins PRIVATE decodelab::decodelab)

add_executable(decodelab_benchmarks benchmarks/micro.cc)
target_link_libraries(decodelab_benchmarks PRIVATE decodelab decodelab_private benchmark::benchmark_main)

add_custom_target(tests DEPENDS decodelab_tests decodelab_torch_tests decodelab_example
                                decodelab_released_example decodelab_plugins decodelab_cli decodelab_torch)
