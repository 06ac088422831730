cmake_minimum_required(VERSION 3.28)
project(mylab LANGUAGES CXX)

if(DECODELAB_GIT)  # Builds decodelab from this git URL.
  include(FetchContent)
  FetchContent_Declare(decodelab GIT_REPOSITORY ${DECODELAB_GIT} GIT_TAG HEAD)
  FetchContent_MakeAvailable(decodelab)
else()
  find_package(decodelab REQUIRED)
endif()

add_executable(mylab main.cc)
target_link_libraries(mylab PRIVATE decodelab::decodelab)
