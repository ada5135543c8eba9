# shellcheck shell=bash
# Sourced by the scripts beside it. `need_tools NAME...` puts those programs on PATH:
# from PATH where they are, else from conda-forge into a cache folder.

tools_dir=${DAVIT_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/davit/tools}

conda_package() {
  case $1 in
    kube-apiserver | kube-controller-manager) echo kubernetes-server ;;
    kubectl) echo kubernetes-client ;;
    python3) echo python ;;
    helm) echo kubernetes-helm ;;
    sops) echo go-sops ;;
    gpg) echo gnupg ;;
    *) echo "$1" ;;
  esac
}

need_tools() {
  local tool missing=() packages=() action=create
  export PATH=$PATH:$tools_dir/bin
  for tool in "$@"; do
    command -v "$tool" >/dev/null && continue
    missing+=("$tool")
    packages+=("$(conda_package "$tool")")
  done
  ((${#missing[@]})) || return 0
  if ! command -v micromamba >/dev/null; then
    echo "Not on PATH: ${missing[*]}." >&2
    echo "Install them, or install micromamba and this script will get them from conda-forge." >&2
    return 1
  fi
  echo "Installing ${missing[*]} from conda-forge into $tools_dir" >&2
  [ -d "$tools_dir/conda-meta" ] && action=install
  micromamba "$action" --yes --quiet --prefix "$tools_dir" --override-channels --channel conda-forge "${packages[@]}" >&2
}

need_cargo() {
  command -v cargo >/dev/null && command -v cc >/dev/null && return
  echo "Building davit needs Rust 1.95 or later (cargo) and a C compiler (cc). Install them first." >&2
  return 1
}
