# shellcheck shell=bash
# Sets up and builds a checkout, a part at a time. Sourced by the scripts that set `root`.

# shellcheck source=packaging/environment.sh
source "${root:?}/packaging/environment.sh"

declare -A purposes=([run]="the compiler and the libraries" [torch]=LibTorch
  [tests]="the test tools" [lint]="the linters")

# DECODELAB_CUDA=1 swaps in a CUDA build of LibTorch, with a build folder of its own.
build=$root/build
[[ ${DECODELAB_CUDA:-0} == 0 ]] || build=$root/build-cuda

specs_of_part() {
  local variant='cpu_mkl*'
  [[ ${DECODELAB_CUDA:-0} == 0 ]] || variant='cuda*'
  specs_of "$root/environment.yml" "$1" | sed "s/cpu_mkl\*/$variant/"
}

# use_parts [PART...] installs `run` and these parts of environment.yml. It also takes up those that
# are installed already, so that one build folder serves every command.
use_parts() {
  local part prefix
  for part in run "$@"; do
    ensure_environment "${purposes[$part]}" "$(specs_of_part "$part")" >/dev/null || exit
  done
  env=$(prefix_of "$(specs_of_part run)")
  tools_path='' libraries_path='' part_options=()
  for part in torch lint tests; do
    prefix=$(prefix_of "$(specs_of_part "$part")")
    local is_there=OFF
    if [[ -e $prefix/.ready ]]; then
      is_there=ON
      [[ $part == torch ]] || tools_path=$prefix/bin:$tools_path
      [[ $part == lint ]] || libraries_path+=:$prefix
    fi
    [[ $part == lint ]] || part_options+=("-DDECODELAB_${part^^}=$is_there")
  done
}

# The packages that only some experiments need, by the names that build_part takes.
declare -A extras=([math]=math-verify [schema]=outlines-core [arrow]=pyarrow [excel]=openpyxl)

# install_with_pip PREFIX NAME PACKAGE... adds these packages to the Python of an environment, once.
# Their versions are those that pyproject.toml asks for.
install_with_pip() {
  local prefix=$1 package requirements=()
  for package in "${@:3}"; do
    requirements+=("$(grep -o -m 1 "\"$package>[^\"]*" "$root/pyproject.toml" | tr -d '"')")
  done
  [[ $(cat "$prefix/.$2" 2>/dev/null) != "${requirements[*]}" ]] || return 0
  (
    flock 9
    echo "Installing $3 into $prefix (once)"
    "$prefix/bin/python" -I -m pip install --quiet --root-user-action ignore "${requirements[@]}" ||
      die "could not install ${requirements[*]}"
    echo "${requirements[*]}" >"$prefix/.$2"
  ) 9>"$cache/install.lock" >&2
}

# install_extras PART EXTRA...
install_extras() {
  local extra
  for extra in "${@:2}"; do
    install_with_pip "$(prefix_of "$(specs_of_part "$1")")" "$extra" "${extras[$extra]}" || return
  done
}

# PyTorch comes from conda-forge, as LibTorch does, so that the two match. It has an environment of
# its own, which a .pth file adds to the Python that runs the program.
install_transformers() {
  local pytorch site
  pytorch=$(ensure_environment PyTorch "$(specs_of_part pytorch)") || return
  site=$("$env/bin/python" -I -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  local packages=$pytorch${site#"$env"}
  if ! grep -qsx "$packages" "$site/pytorch.pth"; then
    # Another environment's Python does not search this one's libraries.
    cp --symbolic-link --force "$pytorch"/lib/*.so* "$packages/torch/lib/"
    echo "$packages" >"$site/pytorch.pth"
  fi
  install_with_pip "$env" transformers transformers accelerate peft protobuf sentencepiece
}

# build_target 'TARGET...' [CMAKE_OPTION...] configures $build if needed, and is silent with nothing
# to do.
build_target() {
  local targets options
  read -ra targets <<<"$1"
  options=("${part_options[@]}" -DDECODELAB_ON_DEMAND=ON -DDECODELAB_PYTHON_PACKAGE=ON
    "-DDECODELAB_PYTHON=$env/bin/python3" "${@:2}")
  local configuration="$root $env$libraries_path ${options[*]}"
  mkdir -p "$build"
  (
    flock 9
    if [[ $(cat "$build/.configured" 2>/dev/null) != "$configuration" ]]; then
      [[ -e $build/.configured ]] || echo "Building decodelab in $build (once, a few minutes)"
      in_environment cmake --fresh -S "$root" -B "$build" "${options[@]}" >"$build/configure.log" 2>&1 ||
        die "CMake failed: $(cat "$build/configure.log")"
      echo "$configuration" >"$build/.configured"
    fi
    in_environment ninja -C "$build" -j "$(nproc)" "${targets[@]}" |
      sed -uE '/^ninja: (Entering directory|no work to do)|Re-checking globbed|^-- /d'
  ) 9>"$build/.lock" >&2 </dev/null
}
