# The programs that decodelab is checked and timed against; requirements.txt adds those from PyPI.
name: decodelab-peers
channels:
  - conda-forge
dependencies:
  - python 3.12.*
  - pytorch 2.13.* cpu_mkl*
  - pip
  - pytest
