# Build with `./dev package DIR --conda`, which calls rattler-build.
package:
  name: decodelab
  version: 0.1.0

source:
  path: ..

build:
  script:
    - >-
      cmake -S . -B build-conda -G Ninja -DCMAKE_INSTALL_PREFIX="$PREFIX"
      -DCMAKE_PREFIX_PATH="$PREFIX" -DCMAKE_CXX_COMPILER="$BUILD_PREFIX/bin/g++"
      -DDECODELAB_TESTS=OFF -DDECODELAB_PYTHON=python3 -DPython_EXECUTABLE="$PYTHON"
      -DDECODELAB_PYTHON_PACKAGE=ON -DDECODELAB_PYTHON_FOLDER="${SP_DIR#"$PREFIX"/}"
    - cmake --build build-conda --parallel "$CPU_COUNT"
    - cmake --install build-conda

requirements:
  build:
    - gxx 14.*
    - sysroot_linux-64 2.28.*  # The oldest glibc that it runs on, as `run` says.
    - cmake >=3.28
    - ninja
  # Each shared library here also becomes a requirement to run, within the versions that can stand
  # in for it.
  host:
    - libtorch 2.13.* cpu_mkl*
    - libhwy >=1.2,<2
    - yaml-cpp 0.8.*
    - libboost-devel >=1.82,<2
    - eigen >=3.4,<6
    - pcre2 >=10.42,<11
    - nlohmann_json >=3.11,<4
    - fmt 12.1.*
    - openssl 3.*
    - zlib >=1.2,<2
    - libiconv >=1.17,<2
    - libutf8proc >=2.8,<3
    - nanobind >=2.12,<4
    - python 3.12.*
  run:
    - __glibc >=2.28,<3
    - libstdcxx >=14
    - libgcc >=14
    - python 3.12.*
    - matplotlib-base >=3.7
    - plotly >=5.24
    - pandas >=2
    - jinja2 >=3.1.6
    - huggingface_hub >=1.0

tests:
  - script:
      - decodelab check stochastic_beam
      - python -c 'import decodelab; assert decodelab.check("ancestral")'

about:
  summary: Exact and fast experiments on how language models decode
