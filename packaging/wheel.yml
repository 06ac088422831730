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
  - yaml-cpp-static
  - boost-cpp 1.82.*  # The last with static libraries.
  - eigen
  - pcre2
  - nlohmann_json
  - fmt 12.1.*
  - libcurl 8.20.*  # Later builds need ICU, and with it a newer libstdc++.
  - openssl 3.*
  - zlib
  - libiconv
  - libutf8proc
  - python 3.12.*
  - pip
  # [runtime]
  - libstdcxx-ng 7.5.*
