# shellcheck shell=bash
# What ./dev and .ci/run share. It installs what a target lacks, and says so.

say() {
  echo "dev: $*" >&2
}

fail() {
  say "$@"
  exit 1
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# sources PATTERN...: the checkout's files, committed or not, each followed by a NUL.
sources() {
  local file
  git ls-files -z --cached --others --exclude-standard -- "$@" | while IFS= read -rd '' file; do
    if [[ -f $file ]]; then printf '%s\0' "$file"; fi
  done
}

# need_packages DEBIAN_PACKAGE...
need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian or Ubuntu; assuming that you have the likes of: $*"
    return
  fi
  local package missing=()
  for package; do
    if [[ $(dpkg-query --show --showformat '${db:Status-Status} ' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  if ((${#missing[@]} == 0)); then return; fi

  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    fail "packages are missing, and there is no sudo; as root, run: apt-get install ${missing[*]}"
  fi
  say "installing missing packages: ${missing[*]}"
  if [[ " ${missing[*]} " == *" openssh-server "* && ! -e /usr/sbin/sshd ]]; then
    # The pod wants the program; the package would also open port 22 of this machine.
    say "the system's sshd stays off; to turn it on, remove /etc/ssh/sshd_not_to_be_run"
    as_root install -D -m 644 /dev/null /etc/ssh/sshd_not_to_be_run
  fi
  # One dead repository fails the update, though the others may have all that we need.
  as_root apt-get update -qq || say "apt-get update failed; going on with the lists at hand"
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=300 "${missing[@]}"
}

# need_conda_env FOLDER CONDA_FORGE_PACKAGE...
need_conda_env() {
  local folder=$1 receipt=$1/dev-packages
  shift
  if [[ -f $receipt && $(<"$receipt") == "$*" ]]; then return; fi
  command -v micromamba >/dev/null || fail "install micromamba, which fetches these from conda-forge: $*"
  say "installing into $folder from conda-forge: $*"
  micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@"
  echo "$*" >"$receipt"
}
