"""Lets the wheel's bundled libraries load beside the C++ runtime of manylinux_2_28.

Usage: unversion.py LIBRARY...

conda-forge builds them with a newer GCC, and three of their symbols are too new. Each loses its
version here, so that the loader takes it from wherever it finds it.
"""

import sys

import lief

# The wheel's own module exports these two: see src/python/extension/exports.txt.
SUPPLIED = {
    "_ZSt28__throw_bad_array_new_lengthv",
    "_ZNSt7__cxx1118basic_stringstreamIcSt11char_traitsIcESaIcEEC1Ev",
}
# Highway calls this one only to print a vector, which decodelab never does. It may be missing.
UNUSED = {"__extendhfdf2"}


def unversion(path: str) -> None:
    library = lief.ELF.parse(path)
    too_new = [symbol for symbol in library.imported_symbols if symbol.name in SUPPLIED | UNUSED]
    if not too_new:
        return
    for symbol in too_new:
        symbol.symbol_version.as_global()
        if symbol.name in UNUSED:
            symbol.binding = lief.ELF.Symbol.BINDING.WEAK
    needed = {
        symbol.symbol_version.symbol_version_auxiliary.name
        for symbol in library.dynamic_symbols
        if symbol.symbol_version.has_auxiliary_version
    }
    for requirement in library.symbols_version_requirement:
        for version in [each.name for each in requirement.get_auxiliary_symbols()]:
            if version not in needed:
                requirement.remove_aux_requirement(version)
    library.write(path)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        unversion(argument)
