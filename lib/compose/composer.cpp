#include "compose/composer.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/errors.h"
#include "base/shell.h"
#include "compose/digests.h"
#include "compose/steps.h"
#include "compose/syntax.h"
#include "compose/tee.h"

namespace tpu {
namespace {

using Kind = Step::Kind;

// The helpers use no single quotes, which --debug would have to escape.
//
// Real `set -e` does the stopping, so a list may turn it off as in any script. tpu_step stops after
// a step that ended non-zero all the same, and tpu_failed only names the place. It gives a line
// number when the line is in the step's own text, which it tells by the step's descriptor.
// Their own stderr is dropped, so that a list's `set -x` does not trace them.
constexpr std::string_view kStepHelpers = R"(tpu_step() {
  local status=$?
  ((status == 0)) || exit $status
  tpu_at=$1 tpu_fd=${2-}
  set -eE
  trap tpu_failed ERR
} 2>/dev/null
tpu_failed() {
  local status=$? place=$tpu_at
  [[ $- = *e* && $BASH_SUBSHELL = 0 ]] || return 0
  [[ ${BASH_SOURCE[1]-} != /dev/fd/$tpu_fd ]] || place+=:$BASH_LINENO
  [[ $BASH_COMMAND = *". /dev/fd/$tpu_fd "* || $BASH_COMMAND = "("* ]] || place+=": $BASH_COMMAND"
  read -r place <<<"$place"
  echo "tpu-config: exit $status at $place" >&3
  exec 2>&3
  exit $status
} 3>&2 2>/dev/null
)";

// A script needs a real file for its "#!" and its $0. /tmp may be full or mounted noexec. The file
// stays if the script has started itself again in the background, and so does what it put beside it.
constexpr std::string_view kScriptHelper = R"(tpu_script() (
  set +ex
  trap : TERM
  mapfile -u 9 tpu_text
  for tpu_dir in "${TMPDIR:-/tmp}" /dev/shm ~ ""; do
    [ "$tpu_dir" ] || { echo "tpu-config: no room for $1 in /tmp, /dev/shm or the home" >&2; exit 1; }
    tpu_dir=$(mktemp -dp "$tpu_dir" 2>/dev/null) || continue
    tpu_file=$tpu_dir/$1
    printf %s "${tpu_text[@]}" 2>/dev/null >"$tpu_file" && chmod +x "$tpu_file" && [ -x "$tpu_file" ] && break
    rm -r "$tpu_dir"
  done
  "$tpu_file" "${@:2}" 9<&-
  tpu_status=$?
  grep -qsFf - /proc/[0-9]*/cmdline <<<"$tpu_file" && exit $tpu_status
  rm -f "$tpu_file"
  rmdir "$tpu_dir" 2>/dev/null
  [ ! -d "$tpu_dir" ] || echo "tpu-config: $1 left files beside itself, in $tpu_dir" >&2
  exit $tpu_status
)
)";

/// The redirection that feeds `text` to descriptor `fd`, then `rest` of that line, then the text.
std::string heredoc(int fd, const std::string& text, std::string_view rest = "") {
  // The end word stands nowhere in the text, so no line of it can close the heredoc.
  std::string end = "END";
  for (size_t n = 2; contains(text, end); n *= 3) end = fmt::format("END{}", n);
  return fmt::format("{}<<\"{}\"{}\n{}{}{}\n", fd, end, rest, text, text.ends_with('\n') ? "" : "\n", end);
}

std::string is_conda(const std::string& folder) {
  return fmt::format("[ -d {0}/conda-meta ] && [ ! -e {0}/bin/activate ]", folder);
}

/// What `conda activate` does, which a script cannot call: it is a function from the end of ~/.bashrc.
std::string enter_conda(const std::string& folder) {
  return fmt::format(
      R"(export CONDA_PREFIX={}; export PATH="$CONDA_PREFIX/bin:$PATH"; )"
      R"(for tpu_hook in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do [ ! -e "$tpu_hook" ] || . "$tpu_hook" || :; done)",
      folder);
}

class Composer {
 public:
  Composer(const std::vector<Step>& steps, const StepSpec& spec, bool has_uploads, bool forwards = false)
      : steps_(steps), spec_(spec), has_uploads_(has_uploads), forwards_(forwards) {
    guarded_ = has(Kind::recipe) || (!spec.keep_going && std::ranges::any_of(steps, [&](const Step& step) {
                 return step.kind != Kind::script && !is_inline(step);
               }));
  }

  std::string folder() const {
    if (!spec_.workdir.empty()) return spec_.workdir;
    const bool at_home = has(Kind::script) || has(Kind::recipe) || has_uploads_;
    return std::string(at_home ? "~" : kAccelerateFolder);
  }

  std::string text() {
    Strings line = opening();
    if (std::ranges::all_of(steps_, [&](const Step& step) { return is_inline(step); })) {
      for (const Step& step : steps_) line.push_back(step.text);
      return join(line, "; ");
    }
    std::string text = join(line, "; ") + "\n";
    if (guarded_) text += kStepHelpers;
    if (has(Kind::script)) text += kScriptHelper;
    for (const Step& step : steps_) text += render(step);
    text.pop_back();
    return text;
  }

 private:
  bool has(Kind kind) const { return std::ranges::count(steps_, kind, &Step::kind) != 0; }

  bool takes_arguments(const Step& step) const {
    if (&step != &steps_.back()) return false;
    return forwards_ ? step.kind != Kind::command || reads_arguments(step.text) : !spec_.arguments.empty();
  }

  bool is_inline(const Step& step) const {
    return step.kind == Kind::command && is_simple_command(step.text) && !takes_arguments(step);
  }

  Strings opening() const {
    Strings line = {"cd " + quote_worker_path(folder())};
    if (!spec_.venv.empty()) {
      const std::string venv = quote_worker_path(spec_.venv);
      if (has(Kind::recipe)) {  // One of them may be about to make it.
        line.push_back("export TPU_CONFIG_VENV=" + venv);
        line.push_back(fmt::format("[ ! -e {0}/bin/activate ] || . {0}/bin/activate", venv));
        line.push_back(fmt::format("if {}; then {}; export VIRTUAL_ENV={}; fi", is_conda(venv),
                                   enter_conda(venv), venv));
      } else {
        line.push_back(activation(spec_.venv));
      }
    }
    if (const std::string python = python_needed(steps_); !python.empty())
      line.push_back("TPU_CONFIG_PYTHON=" + python);  // The python recipe reads it.
    // Even --keep_going must not run on in the wrong folder or with the wrong Python.
    if (spec_.keep_going && spec_.workdir.empty() && spec_.venv.empty()) return line;
    line.insert(line.begin(), "set -e");
    if (spec_.keep_going) line.emplace_back("set +e");
    return line;
  }

  /// Names the step in $tpu_at, where the worker's driver reads it, and sets its rule for failure.
  std::string announce(const Step& step, const std::string& fd) const {
    const std::string label = quote(step.label);
    if (!spec_.keep_going) {
      return guarded_ ? fmt::format("tpu_step {}{}; ", label, fd) : fmt::format("tpu_at={}; ", label);
    }
    // A recipe is written for `set -e` and keeps that rule; no other step inherits it from the one before.
    return step.kind == Kind::recipe ? fmt::format(":; tpu_step {}{}; ", label, fd)
                                     : fmt::format("set +e; tpu_at={}; ", label);
  }

  std::string render(const Step& step) {
    if (is_inline(step)) return announce(step, "") + step.text + "\n";
    const std::string given = forwards_ ? R"("${tpu_arguments[@]}")" : quote_all(spec_.arguments);
    const std::string arguments = takes_arguments(step) ? given + " " : "";
    if (step.kind == Kind::script) {
      return fmt::format("{}tpu_script {} {}{}", announce(step, ""), quote(step.file_name), arguments,
                         heredoc(9, with_tee_checked(step), guarded_ && !spec_.keep_going ? " || exit" : ""));
    }
    // Above 9, which scripts use for their own locks, and below 255, which is bash's.
    const int fd = 11 + sourced_++ % 200;
    std::string prefix = step.parameters.empty() ? "" : join(step.parameters, " ") + " ";
    // A file that runs its main function only when it is "$0" would otherwise do nothing, and succeed.
    if (prefix.empty() && contains(step.text, "BASH_SOURCE"))
      prefix = fmt::format("BASH_ARGV0=/dev/fd/{}; ", fd);
    return fmt::format("{}{}. /dev/fd/{} {}{}", announce(step, fmt::format(" {}", fd)), prefix, fd, arguments,
                       heredoc(fd, with_tee_checked(step)));
  }

  const std::vector<Step>& steps_;
  const StepSpec& spec_;
  bool has_uploads_;
  bool forwards_;         ///< Whether the last step gets the string's own arguments.
  bool guarded_ = false;  ///< Whether the string needs the step helpers.
  int sourced_ = 0;
};

}  // namespace

std::string activation(const std::string& folder) {
  const std::string path = quote_worker_path(folder);
  return fmt::format("if {}; then {}; else . {}/bin/activate; fi", is_conda(path), enter_conda(path), path);
}

Composition compose(const std::vector<Step>& steps, const StepSpec& spec, bool has_uploads) {
  Composer composer(steps, spec, has_uploads);
  Composition composition{composer.text(), composer.folder(), steps, spec.arguments};
  if (composition.text.size() > kStringLimit) {
    throw BadInput(
        fmt::format("the steps come to {} bytes, over the limit of {}; send long text with --upload",
                    composition.text.size(), format_bytes(kStringLimit)));
  }
  add_digests(composition, spec);
  return composition;
}

std::string compose_forwarding(const std::vector<Step>& steps, const StepSpec& spec, bool has_uploads) {
  // A sourced step would otherwise inherit them.
  return "tpu_arguments=(\"$@\"); set --\n" + Composer(steps, spec, has_uploads, /*forwards=*/true).text();
}

}  // namespace tpu
