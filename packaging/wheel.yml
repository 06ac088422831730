# What builds the wheel, in two parts as in environment.yml. No library here may need a newer
# libstdc++ than that of `runtime`; auditwheel refuses the wheel if one does.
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
  - libstdcxx-ng 12.*  # That of manylinux_2_35. libhwy needs GCC 12's runtime in any case.
