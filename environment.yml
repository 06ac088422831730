# Everything that builds, runs and checks decodelab, the compiler included.
#
# ./decodelab and ./dev install it in parts, each when it is first needed. A line in brackets names
# the parts that the packages after it belong to. They add math-verify, outlines-core, pyarrow,
# openpyxl and transformers with pip, when an experiment first needs one.
name: decodelab
channels:
  - conda-forge
dependencies:
  # [run]
  - gxx 14.*
  - sysroot_linux-64 2.28.*  # The oldest glibc that the programs run on.
  - cmake >=3.28
  - ninja
  - ccache
  - libhwy
  - yaml-cpp
  - libboost-devel
  - eigen
  - pcre2
  - nlohmann_json
  - openssl 3.*
  - zlib
  - libiconv
  - libutf8proc
  - nanobind >=2.12
  # [run, torch]
  - fmt 12.1.*
  # [torch]
  - libtorch 2.13.* cpu_mkl*
  # [pytorch]
  - pytorch 2.13.* cpu_mkl*
  # [run, pytorch, tests, lint]
  - python 3.12.*
  # [run, tests, lint]
  - matplotlib-base
  - plotly  # For its JavaScript, which goes into the report.
  - pandas
  - jinja2 >=3.1.6  # Earlier versions let a template out of its sandbox.
  - huggingface_hub >=1.0
  # [tests]
  - gtest
  - gmock
  - benchmark
  - pytest
  - pytest-xdist
  - jsonschema
  - pyyaml
  # [lint]
  - clang-tools 22.*
  - clang-22  # For the compiler headers that clang-tidy reads.
  - ruff
  - mypy
  - pandas-stubs
  - shellcheck
