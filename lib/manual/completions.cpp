#include <fmt/format.h>

#include "base/shell.h"
#include "config/table.h"
#include "manual/manual.h"

namespace tpu {
namespace {

/// A function that bash and zsh both read. Given the words before the cursor and $current, the word
/// under it, it sets $offers, or $files if a path comes next. It drops a leading "--flag=" from $current.
std::string offers_function() {
  Strings names;
  std::string operand_cases;
  for (const Verb& verb : verbs()) {
    if (!verb.name.empty()) names.emplace_back(verb.name);
    if (contains(verb.operands, "|") && !verb.operands.starts_with('[')) {
      operand_cases +=
          fmt::format("    {}:1) offers={} ;;\n", verb.name, quote(replace_all(verb.operands, "|", " ")));
    }
  }
  Strings flags = {"--dry_run"};
  Strings negations;
  std::string value_cases;
  for (const Setting* setting : all_settings()) {
    flags.push_back(setting->flag());
    if (!setting->has(Setting::kFlagOnly)) negations.push_back("--no_" + setting->key());
    if (setting->is_switch() || setting->name == "recipe" || setting->name == "hosts") continue;
    value_cases += fmt::format(
        "    {}:1) {} ;;\n", setting->flag(),
        setting->has(Setting::kLocalPath) ? "files=1" : "offers=" + quote(join(setting->choices(), " ")));
  }
  std::string recipe_cases;
  for (const std::string& name : built_in_recipes()) {
    Strings keys;
    for (const Parameter& parameter : load_recipe(name).parameters) {
      if (parameter.choices.empty()) keys.push_back(parameter.name + "=");
      for (const std::string& choice : parameter.choices) keys.push_back(parameter.name + "=" + choice);
    }
    recipe_cases += fmt::format("      {}) offers={} ;;\n", name, quote(join(keys, " ")));
  }
  return fmt::format(R"(_tpu_config_offers() {{
  local word lead=$1 first='' count=0
  case $current in --*=*) set -- "$@" "${{current%%=*}}"; current=${{current#*=}} ;; esac
  for word in "$@"; do
    count=$((count + 1))
    [ "$count" != 2 ] || first=$word
    case $word in
      --) files=1; return ;;
      --*=*) lead=${{word%%=*}} first=${{word#*=}} count=2 ;;
      --*) lead=$word count=1 ;;
    esac
  done
  case $lead in --*) lead=${{lead#--}}; lead=--${{lead//-/_}} ;; esac
  case $current in --*) current=${{current#--}}; current=--${{current//-/_}} ;; esac
  case $current in
    --no_*) offers={negations}; return ;;
    -*) offers={flags}; return ;;
  esac
  case $lead:$count in
    :0) offers={verbs} ;;
    --recipe:1 | recipes:1) case $current in [./~]*) files=1 ;; *) offers={recipes} ;; esac ;;
    --recipe:*) case $first in
{recipe_cases}    esac ;;
    --hosts:1) case $current in @*) files=@ ;; esac ;;
    fetch:2) files=1 ;;
{operand_cases}{value_cases}    *) offers={flags} ;;
  esac
}}
)",
                     fmt::arg("flags", quote(join(flags, " "))), fmt::arg("verbs", quote(join(names, " "))),
                     fmt::arg("recipes", quote(join(built_in_recipes(), " "))),
                     fmt::arg("negations", quote(join(negations, " "))),
                     fmt::arg("recipe_cases", recipe_cases), fmt::arg("operand_cases", operand_cases),
                     fmt::arg("value_cases", value_cases));
}

}  // namespace

std::string bash_completion() {
  return "# shellcheck shell=bash\n" + offers_function() + R"sh(
_tpu_config() {
  local current=${COMP_LINE:0:COMP_POINT} words=() offers='' files='' offer
  # COMP_WORDS is split at "=", so the line is read anew.
  local single="'[^']*'" double='"(\\.|[^"\])*"' bare="[^[:space:]\"'\\]"
  local word="^[[:space:]]*(($single|$double|\\\\.|$bare)+)[[:space:]]+"
  while [[ $current =~ $word ]]; do
    words+=("${BASH_REMATCH[1]}")
    current=${current:${#BASH_REMATCH[0]}}
  done
  _tpu_config_offers "${words[@]:1}"
  COMPREPLY=()
  if [[ $files == @ ]]; then
    while IFS= read -r offer; do
      if [[ -d $offer ]]; then offer+=/; compopt -o nospace 2>/dev/null; fi
      COMPREPLY+=("@$(printf %q "$offer")")
    done < <(compgen -f -- "${current#@}")
  elif [[ $files ]]; then
    compopt -o default 2>/dev/null
  fi
  for offer in $offers; do
    [[ $offer == "$current"* ]] || continue
    COMPREPLY+=("${offer#"${current%"${current##*=}"}"}")
    [[ $offer != *= ]] || compopt -o nospace 2>/dev/null
  done
  return 0
}
complete -F _tpu_config tpu-config
)sh";
}

std::string zsh_completion() {
  return "#compdef tpu-config\n" + offers_function() + R"sh(
_tpu-config() {
  local current=$PREFIX offers='' files=''
  _tpu_config_offers "${(@)words[2,CURRENT-1]}"
  compset -p $((${#PREFIX} - ${#current}))
  if [[ -n $files ]]; then
    [[ $files != @ ]] || compset -P @
    _files
  else
    local -a all=(${=offers})
    compadd -S '' -- ${(M)all:#*=}
    compadd -M 'm:-=_' -- ${all:#*=}
  fi
}

# The file works both from $fpath and when it is sourced.
if [[ $funcstack[1] == _tpu-config ]]; then _tpu-config "$@"; else compdef _tpu-config tpu-config; fi
)sh";
}

}  // namespace tpu
