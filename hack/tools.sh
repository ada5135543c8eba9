# shellcheck shell=bash
# Sourced by the scripts beside it. `need_tools NAME...` puts those programs on PATH:
# from PATH where they are, else from conda-forge into a cache folder, at the versions below.

tools_dir=${DAVIT_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/davit/tools}

# Prints the package that has a program, at the version that davit is tested with.
conda_package() {
  case $1 in
    biome) echo biome==2.4.10 ;;
    cargo-deny) echo cargo-deny==0.19.0 ;;
    cosign) echo cosign==3.0.4 ;;
    crane) echo crane==0.21.6 ;;
    cue) echo cue==0.16.1 ;;
    etcd | etcdctl) echo etcd==3.4.16 ;;
    git) echo git==2.56.0 ;;
    git-lfs) echo git-lfs==3.7.1 ;;
    gpg) echo gnupg==2.5.18 ;;
    helm) echo kubernetes-helm==4.2.0 ;;
    kube-apiserver | kube-controller-manager) echo kubernetes-server==1.34.3 ;;
    kubectl) echo kubernetes-client==1.34.3 ;;
    kustomize) echo kustomize==5.8.1 ;;
    mypy) echo mypy==2.3.0 ;;
    openssl) echo openssl==3.6.5 ;;
    python3) echo python==3.11.17 ;;
    ruff) echo ruff==0.16.9 ;;
    shellcheck) echo shellcheck==0.11.0 ;;
    sops) echo go-sops==3.13.1 ;;
    zip) echo zip==3.0 ;;
    *)
      echo "hack/tools.sh has no version for $1." >&2
      return 1
      ;;
  esac
}

need_tools() {
  local tool package found missing=() packages=()
  export PATH=$PATH:$tools_dir/bin
  for tool in "$@"; do
    package=$(conda_package "$tool") || return
    # A copy in the cache folder counts only at the pinned version, so that a new pin takes effect.
    if found=$(command -v "$tool"); then
      [ "$found" = "$tools_dir/bin/$tool" ] || continue
      compgen -G "$tools_dir/conda-meta/${package/==/-}-*.json" >/dev/null && continue
    fi
    missing+=("$tool")
    packages+=("$package")
  done
  ((${#missing[@]})) || return 0
  install_tools "${missing[*]}" "${packages[@]}"
}

install_tools() { # PROGRAMS PACKAGE...
  local action=create
  if ! command -v micromamba >/dev/null; then
    echo "Not on PATH: $1." >&2
    echo "Install them, or install micromamba and this script will get them from conda-forge." >&2
    return 1
  fi
  echo "Installing $1 from conda-forge into $tools_dir" >&2
  [ -d "$tools_dir/conda-meta" ] && action=install
  micromamba "$action" --yes --quiet --prefix "$tools_dir" --override-channels --channel conda-forge "${@:2}" >&2
}

# Prints the path of helm at exactly its pinned version, which decides what charts render.
pinned_helm() {
  local package program
  package=$(conda_package helm)
  for program in "$(command -v helm)" "$tools_dir/bin/helm"; do
    case $("$program" version --template '{{.Version}}' 2>/dev/null) in
      "v${package#*==}" | "v${package#*==}+"*) echo "$program" && return ;;
    esac
  done
  install_tools helm "$package" && echo "$tools_dir/bin/helm"
}

need_cargo() {
  command -v cargo >/dev/null && command -v cc >/dev/null && return
  echo "Building davit needs Rust 1.95 or later (cargo) and a C compiler (cc). Install them first." >&2
  return 1
}
