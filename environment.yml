# Everything that builds, runs and checks decodelab, the compiler included.
name: decodelab
channels:
  - conda-forge
dependencies:
  # Toolchain
  - gxx 14.*
  - cmake >=3.28
  - ninja
  - ccache
  - pkg-config
  # Libraries
  - libtorch 2.13.* cpu_mkl*
  - libhwy
  - yaml-cpp
  - libboost-devel
  - eigen
  - pcre2
  - nlohmann_json
  - fmt 12.1.*
  - libcurl
  - openssl 3.*
  - zlib
  - libiconv
  - libutf8proc
  - gtest
  - gmock
  - benchmark
  # The report, and chat templates
  - python 3.12.*
  - matplotlib-base
  - pandas
  - jinja2 >=3.1.6  # Earlier versions let a template out of its sandbox.
  # Checks
  - clang-tools 22.*
  - clang-22  # For the compiler headers that clang-tidy reads.
  - ruff
  - mypy
  - pandas-stubs
  - pytest
  - pytest-xdist
  - jsonschema
  - pyyaml
  - shellcheck
