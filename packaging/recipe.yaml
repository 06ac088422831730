# Build with `./dev package`, which calls rattler-build.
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
      -DDECODELAB_TESTS=OFF -DDECODELAB_PYTHON=python3
    - cmake --build build-conda --parallel "$CPU_COUNT"
    - cmake --install build-conda

requirements:
  build:
    - gxx 14.*
    - cmake >=3.28
    - ninja
  host:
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
  run:
    - libstdcxx >=14
    - libgcc >=14
    - python >=3.12
    - matplotlib-base
    - pandas
    - jinja2 >=3.1.6

tests:
  - script:
      - decodelab check stochastic_beam

about:
  summary: Exact and fast experiments on how language models decode
