// Frozen. Old stamps hash the whole script as the first release wrote it, wrapper included, so this file
// writes that script again, byte for byte. It is only ever hashed, never run. Do not tidy it, and do not
// share its code with the composer, which is free to change.
#include "compose/old_stamps.h"

#include <fmt/format.h>

#include <map>

#include "base/digest.h"
#include "base/shell.h"
#include "compose/syntax.h"

namespace tpu {
namespace {

constexpr std::string_view kOldStepHelpers = R"(tpu_step() {
  local s=$?; ((s == 0)) || exit $s; tpu_at=$1 tpu_fd=${2-}; set -eE; trap tpu_failed ERR
} 2>/dev/null
tpu_failed() {
  local s=$? at=$tpu_at; [[ $- = *e* && $BASH_SUBSHELL = 0 ]] || return 0
  [[ ${BASH_SOURCE[1]-} != /dev/fd/$tpu_fd ]] || at+=:$BASH_LINENO
  [[ $BASH_COMMAND = *". /dev/fd/$tpu_fd "* || $BASH_COMMAND = "("* ]] || at+=": $BASH_COMMAND"
  read -r at <<<"$at"; echo "tpu-config: exit $s at $at" >&3; exec 2>&3; exit $s
} 3>&2 2>/dev/null
)";

constexpr std::string_view kOldScriptHelper = R"(tpu_script() (
  set +ex; trap : TERM; mapfile -u 9 tpu_text
  for tpu_dir in "${TMPDIR:-/tmp}" /dev/shm ~ ""; do
    [ "$tpu_dir" ] || { echo "tpu-config: no room for $1 in /tmp, /dev/shm or the home" >&2; exit 1; }
    tpu_dir=$(mktemp -dp "$tpu_dir" 2>/dev/null) && tpu_file=$tpu_dir/$1 || continue
    printf %s "${tpu_text[@]}" 2>/dev/null >"$tpu_file" && chmod +x "$tpu_file" && [ -x "$tpu_file" ] && break
    rm -r "$tpu_dir"
  done
  "$tpu_file" "${@:2}" 9<&-; s=$?
  grep -qsFf - /proc/[0-9]*/cmdline <<<"$tpu_file" || { rm -f "$tpu_file"; rmdir "$tpu_dir" 2>/dev/null; } ||
    [ ! -d "$tpu_dir" ] || echo "tpu-config: $1 left files beside itself, in $tpu_dir" >&2
  exit $s
)
)";

/// The built-in recipes whose script has changed since, without a new revision.
const std::map<std::string, std::string_view> kOldRecipes = {
    {"python", R"old(path=${path:-${TPU_CONFIG_VENV:-${VIRTUAL_ENV:-$HOME/venv}}}
(
  set -o pipefail
  if [[ $version && ! $version =~ ^3\.[0-9]+(\.[0-9]+)?$ ]]; then
    echo "python: '$version' is not a version such as 3.11 or 3.11.9" >&2; exit 1
  fi
  uv() {
    type -P uv >/dev/null ||
      curl -fsSL https://astral.sh/uv/install.sh | UV_INSTALL_DIR=~/.local/bin UV_NO_MODIFY_PATH=1 sh
    command uv "$@"
  }

  # activate is written last, so a venv that was cut short gets finished.
  if [[ ! -e $path/bin/activate ]]; then
    if [[ -e $path && ! -e $path/pyvenv.cfg && $(ls -A "$path") ]]; then
      echo "python: $path exists and is not a venv; choose another path=" >&2; exit 1
    fi
    version=${version:-3.11}
    # Ubuntu ships ensurepip apart, and the python3.11 of 22.04 is a release candidate.
    usable='import ensurepip, sys; sys.exit(sys.version_info.releaselevel != "final")'
    if "python$version" -Ic "$usable" 2>/dev/null; then
      "python$version" -Im venv "$path"
    else
      UV_PYTHON_PREFERENCE=only-managed uv venv --no-project --allow-existing --python "$version" "$path"
    fi
  fi

  if ! found=$("$path/bin/python" --version); then
    echo "python: the venv $path has lost its Python; remove it, or choose another path=" >&2; exit 1
  elif [[ $version && $found. != "Python $version".* ]]; then
    echo "python: $path has $found, not $version; remove it, or choose another path=" >&2; exit 1
  fi
  # uv's venvs have no pip, and the other recipes call it.
  "$path/bin/python" -Ic 'import pip' 2>/dev/null || uv pip install --python "$path/bin/python" pip
  echo "$found in $path"
)
export VIRTUAL_ENV=$path PATH=$path/bin:$PATH
)old"},
    {"py-spy", R"old((
  # A folder of its own, so that it changes no environment that a job is using.
  folder=~/.local/share/py-spy
  python=python3
  [[ ! -x ~/venv/bin/python ]] || python=~/venv/bin/python
  "$python" -m pip install --upgrade --target "$folder" py-spy
  mkdir -p ~/.local/bin
  ln -sf "$folder/bin/py-spy" ~/.local/bin/py-spy
  ~/.local/bin/py-spy --version
)
)old"},
};

std::string old_recipe_text(const Step& step) {
  const auto found = kOldRecipes.find(step.file_name);
  if (step.revision != 0 && found != kOldRecipes.end()) return std::string(found->second);
  Strings lines = split(step.text, '\n');
  std::erase_if(lines, [](const std::string& line) { return line.ends_with("# --once ignores this line"); });
  return join(lines, "\n");
}

std::string old_heredoc(int fd, const std::string& text, std::string_view rest) {
  std::string end = "END";
  for (size_t n = 2; contains(text, end); n *= 3) end = fmt::format("END{}", n);
  return fmt::format("{}<<\"{}\"{}\n{}{}{}\n", fd, end, rest, text, text.ends_with('\n') ? "" : "\n", end);
}

Strings old_opening(const StepSpec& spec, const std::string& folder, bool has_recipe) {
  Strings line = {"cd " + quote_worker_path(folder)};
  if (!spec.venv.empty()) {
    const std::string venv = quote_worker_path(spec.venv);
    if (has_recipe) line.push_back("export TPU_CONFIG_VENV=" + venv);
    line.push_back(has_recipe ? fmt::format("[ ! -e {0}/bin/activate ] || . {0}/bin/activate", venv)
                              : fmt::format(". {}/bin/activate", venv));
  }
  if (spec.keep_going && spec.workdir.empty() && spec.venv.empty()) return line;
  line.insert(line.begin(), "set -e");
  if (spec.keep_going) line.emplace_back("set +e");
  return line;
}

std::string old_script(const std::vector<Step>& steps, const StepSpec& spec, const std::string& folder) {
  using enum Step::Kind;
  const auto has = [&](Step::Kind kind) { return std::ranges::count(steps, kind, &Step::kind) != 0; };
  const auto takes_arguments = [&](const Step& step) {
    return &step == &steps.back() && !spec.arguments.empty();
  };
  const auto is_inline = [&](const Step& step) {
    return step.kind == command && is_simple_command(step.text) && !takes_arguments(step);
  };
  Strings line = old_opening(spec, folder, has(recipe));
  if (std::ranges::all_of(steps, is_inline)) {
    for (const Step& step : steps) line.push_back(step.text);
    return join(line, "; ");
  }

  const auto is_sourced = [&](const Step& step) { return step.kind != script && !is_inline(step); };
  const bool guarded = has(recipe) || (!spec.keep_going && std::ranges::any_of(steps, is_sourced));
  std::string text = join(line, "; ") + "\n";
  if (guarded) text += kOldStepHelpers;
  if (has(script)) text += kOldScriptHelper;
  int sourced = 0;
  for (const Step& step : steps) {
    const int fd = is_sourced(step) ? 11 + sourced++ % 200 : 9;
    const std::string place = quote(step.label) + (is_sourced(step) ? fmt::format(" {}", fd) : "");
    if (spec.keep_going ? step.kind == recipe : guarded) {
      text += fmt::format("{}tpu_step {}; ", spec.keep_going ? ":; " : "", place);
    } else {
      text += fmt::format("{}tpu_at={}; ", spec.keep_going ? "set +e; " : "", quote(step.label));
    }
    const std::string arguments = takes_arguments(step) ? quote_all(spec.arguments) + " " : "";
    if (is_inline(step)) {
      text += step.text + "\n";
    } else if (step.kind == script) {
      text += fmt::format("tpu_script {} {}{}", quote(step.file_name), arguments,
                          old_heredoc(fd, step.text, guarded && !spec.keep_going ? " || exit" : ""));
    } else {
      if (!step.parameters.empty()) {
        text += join(step.parameters, " ") + " ";
      } else if (contains(step.text, "BASH_SOURCE")) {
        text += fmt::format("BASH_ARGV0=/dev/fd/{}; ", fd);
      }
      text += fmt::format(". /dev/fd/{} {}{}", fd, arguments, old_heredoc(fd, step.text, ""));
    }
  }
  text.pop_back();
  return text;
}

}  // namespace

OldStamp old_stamp(std::vector<Step> steps, const StepSpec& spec, const std::string& folder) {
  Strings content;
  for (Step& step : steps) {
    if (step.revision > 1) return {};
    if (step.kind == Step::Kind::recipe) step.text = old_recipe_text(step);
    if (step.kind != Step::Kind::command) append(content, {step.text, join(step.parameters, " ")});
  }
  return {old_script(steps, spec, folder), content.empty() ? "" : digest(content)};
}

}  // namespace tpu
