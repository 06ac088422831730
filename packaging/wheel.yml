# What builds the wheel, in two parts as in environment.yml. A library here may need no more than
# `runtime` has, apart from what unversion.py lists; auditwheel refuses the wheel if one does.
dependencies:
  # [tools]
  - gxx 14.*
  - sysroot_linux-64 2.28.*
  - cmake >=3.28
  - ninja
  - ccache
  - patchelf
  - libhwy
  - yaml-cpp 0.8.*
  - libboost-devel 1.82.*  # Later builds need a newer libstdc++.
  - eigen
  - pcre2
  - nlohmann_json
  - fmt 12.1.*
  - openssl 3.*
  - zlib
  - libiconv
  - libutf8proc
  - python 3.12.*
  - pip
  # [runtime]
  - libstdcxx-ng 7.5.*  # All that manylinux_2_28 promises.
  - libgcc-ng 7.5.*
