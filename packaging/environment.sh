# shellcheck shell=bash
# Makes the pinned environments and the build. Sourced by ./decodelab and ./dev, which set `root`.
# Everything here writes to stderr, so that stdout stays the program's.

: "${root:?}"
cache=${DECODELAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/decodelab}

die() {
  echo "error: $*" >&2
  exit 1
}

# create_environment FILE PREFIX, with whichever conda tool there is, else with py-rattler.
create_environment() {
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --override-channels -c conda-forge --prefix "$2" --file "$1"
    return
  fi
  local tool specs
  mapfile -t specs < <(sed -n 's/ *#.*//; /^dependencies:/,$s/^ *- //p' "$1")
  for tool in mamba conda; do
    if command -v "$tool" >/dev/null; then
      "$tool" create --yes --quiet --override-channels -c conda-forge --prefix "$2" "${specs[@]}"
      return
    fi
  done
  python3 -m pip --version >/dev/null 2>&1 ||
    die "the set-up needs micromamba, mamba, conda, or python3 with pip; install one of them"
  python3 -m pip install --quiet --upgrade --target "$cache/rattler" 'py-rattler==0.30.*' &&
    PYTHONPATH=$cache/rattler python3 "$root/packaging/create_environment.py" "$2" "${specs[@]}"
}

# ensure_environment FILE [PIP_REQUIREMENTS] prints the prefix, named by the hash of the files so
# that checkouts share it. It counts as made only once `.ready` is there.
ensure_environment() {
  local prefix
  prefix=$cache/env-$(cat "$@" | sha256sum | cut -c1-12)
  if [[ ! -e $prefix/.ready ]]; then
    mkdir -p "$cache"
    (
      flock 9
      [[ -e $prefix/.ready ]] && exit
      echo "Installing the packages of ${1#"$root"/} into $prefix (once, a few minutes)"
      rm -rf "$prefix"
      create_environment "$1" "$prefix" || die "could not install the packages of $1"
      if [[ $# -gt 1 ]]; then
        "$prefix/bin/python" -m pip install --quiet --root-user-action ignore -r "$2" ||
          die "could not install the packages of $2"
      fi
      touch "$prefix/.ready"
    ) 9>"$prefix.lock" >&2 || return
  fi
  echo "$prefix"
}

# Sets `env` and `build`. DECODELAB_CUDA=1 swaps in a CUDA build of LibTorch.
use_environment() {
  local file=$root/environment.yml
  build=$root/build
  if [[ ${DECODELAB_CUDA:-0} != 0 ]]; then
    mkdir -p "$cache"
    sed 's/cpu_mkl\*/cuda*/' "$file" >"$cache/cuda.$$.yml"
    mv "$cache/cuda.$$.yml" "$cache/cuda.yml"
    file=$cache/cuda.yml
    build=$root/build-cuda
  fi
  env=$(ensure_environment "$file") || exit
}

# Runs a command with the environment's tools first and none of the caller's compiler flags.
in_environment() {
  env -u CFLAGS -u CXXFLAGS -u CPPFLAGS -u LDFLAGS -u LIBRARY_PATH -u CPATH -u LD_LIBRARY_PATH \
    PATH="$env/bin:$PATH" CXX="$env/bin/g++" CMAKE_PREFIX_PATH="$env" CMAKE_GENERATOR=Ninja \
    CMAKE_CXX_COMPILER_LAUNCHER="$env/bin/ccache" CCACHE_DIR="$cache/ccache" \
    CCACHE_BASEDIR="$root" "$@"
}

# build_target TARGET [CMAKE_OPTION...] configures $build if needed, and is silent with nothing to do.
build_target() {
  local target=$1
  shift
  mkdir -p "$build"
  (
    flock 9
    if [[ $(cat "$build/.configured" 2>/dev/null) != "$root $env $*" ]]; then
      echo "Building decodelab in $build (once, a few minutes)"
      in_environment cmake --fresh -S "$root" -B "$build" "$@" >"$build/configure.log" 2>&1 ||
        die "CMake failed: $(cat "$build/configure.log")"
      echo "$root $env $*" >"$build/.configured"
    fi
    in_environment ninja -C "$build" -j "$(nproc)" "$target" |
      sed -uE '/^ninja: (Entering directory|no work to do)|Re-checking globbed|^-- /d'
  ) 9>"$build/.lock" >&2 </dev/null
}
