# shellcheck shell=bash
# Makes the pinned environments. Sourced by the scripts that set `root`. Messages go to
# stderr, so that stdout stays the program's.

: "${root:?}"
cache=${DECODELAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/decodelab}

die() {
  echo "error: $*" >&2
  exit 1
}

# specs_of FILE [PART] prints the packages of an environment file, or those of one of its parts.
specs_of() {
  awk -v part="${2:-}" '
    /^dependencies:/ { wanted = 1 }
    /^ *# \[/ { wanted = part == "" || $0 ~ "[[ ]" part "[],]" }
    wanted && sub(/^ *- /, "") { sub(/ *#.*/, ""); print }' "$1"
}

# create_environment PREFIX SPEC..., with whichever conda tool there is, else with py-rattler.
create_environment() {
  local prefix=$1 tool python=${DECODELAB_RATTLER_PYTHON:-}
  shift
  # Environments are hard links into this folder, so a package that two have takes room once.
  local -x CONDA_PKGS_DIRS=$cache/packages
  for tool in micromamba mamba conda; do
    if command -v "$tool" >/dev/null; then
      # Inside pip's build, PYTHONPATH would hide conda's own modules from it.
      env -u PYTHONPATH "$tool" create --yes --quiet --override-channels -c conda-forge \
        --prefix "$prefix" "$@"
      return
    fi
  done
  if [[ -n $python ]]; then # That of pip's build, which has py-rattler already.
    "$python" "$root/packaging/create_environment.py" "$prefix" "$@"
    return
  fi
  python3 -m pip --version >/dev/null 2>&1 ||
    die "the set-up needs micromamba, mamba, conda, or python3 with pip; install one of them"
  python3 -m pip install --quiet --upgrade --target "$cache/rattler" 'py-rattler==0.30.*' &&
    PYTHONPATH=$cache/rattler python3 "$root/packaging/create_environment.py" "$prefix" "$@"
}

# prefix_of SPECS [PIP_REQUIREMENTS] is named by their hash, so that checkouts share it.
prefix_of() {
  echo "$cache/env-$({ echo "$1" && cat "${2:-/dev/null}"; } | sha256sum | cut -c1-12)"
}

# ensure_environment PURPOSE SPECS [PIP_REQUIREMENTS] prints the prefix. SPECS has a package on each
# line. An environment counts as made only once `.ready` is there.
ensure_environment() {
  local prefix specs
  prefix=$(prefix_of "${@:2}")
  if [[ ! -e $prefix/.ready ]]; then
    mkdir -p "$cache/packages"
    (
      flock 9
      [[ -e $prefix/.ready ]] && exit
      echo "Installing $1 into $prefix (once)"
      rm -rf "$prefix"
      mapfile -t specs <<<"$2"
      create_environment "$prefix" "${specs[@]}" || die "could not install $1"
      # The archives have been unpacked, and are not read again.
      find "$cache/packages" -type d -exec test -d '{}/info' ';' -prune -o \
        -type f '(' -name '*.conda' -o -name '*.tar.bz2' ')' -exec rm '{}' +
      if [[ $# -gt 2 ]]; then
        "$prefix/bin/python" -I -m pip install --quiet --root-user-action ignore -r "$3" ||
          die "could not install the packages of $3"
      fi
      touch "$prefix/.ready"
    ) 9>"$cache/install.lock" >&2 || return
  fi
  echo "$prefix"
}

# Sets `env` to the tools that build the wheel, and `old_libstdcxx` to the library that it links to.
use_wheel_tools() {
  local file=$root/packaging/wheel.yml runtime
  env=$(ensure_environment "the tools that build the wheel" "$(specs_of "$file" tools)" \
    "$root/packaging/wheel-requirements.txt")
  runtime=$(ensure_environment "an old libstdc++" "$(specs_of "$file" runtime)")
  # shellcheck disable=SC2034 # It is for the caller.
  old_libstdcxx=$runtime/lib/libstdc++.so.6
}

# Runs a command with the tools of `env` first, and none of the caller's compiler flags.
in_environment() {
  env -u CFLAGS -u CXXFLAGS -u CPPFLAGS -u LDFLAGS -u LIBRARY_PATH -u CPATH -u LD_LIBRARY_PATH \
    PATH="${tools_path:-}${env:?}/bin:$PATH" CXX="$env/bin/g++" CMAKE_GENERATOR=Ninja \
    CMAKE_PREFIX_PATH="$env${libraries_path:-}" CMAKE_CXX_COMPILER_LAUNCHER="$env/bin/ccache" \
    CCACHE_DIR="$cache/ccache" CCACHE_BASEDIR="$root" CCACHE_DEPEND=1 "$@"
}
