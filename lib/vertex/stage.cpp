#include "vertex/stage.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "compose/composer.h"
#include "compose/steps.h"

namespace tpu {
namespace {

constexpr std::string_view kNotSecret = "others in the project can read a job's spec and its image";

bool is_utf8(const std::string& text) {
  using Json = nlohmann::ordered_json;
  return Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace)).get<std::string>() ==
         text;
}

/// Vertex AI expands $(NAME) and $$ in a variable, and does not say whether it does so in an argument.
bool survives_a_spec(const std::string& word) {
  return !word.empty() && !contains(word, "$(") && !contains(word, "$$") && is_utf8(word);
}

std::map<std::string, std::string> public_variables(const JobSpec& spec, const Origins& origin,
                                                    Problems& problems) {
  if (!spec.env_file.empty()) {
    problems.add(origin("env_file"),
                 fmt::format("{}, so submit takes no env_file; give what is not secret as --env NAME=VALUE",
                             kNotSecret));
  }
  std::map<std::string, std::string> variables;
  for (const std::string& entry : spec.env) {
    const auto [name, value] = cut(entry, '=');
    std::string why;
    if (!contains(entry, "=")) {
      why = fmt::format(
          "{0}, so submit does not pass on your {1}; let the job read it from Secret Manager, "
          "or if it is no secret, give {1}=VALUE",
          kNotSecret, name);
    } else if (value.empty() || !is_utf8(value)) {
      why = name + " is empty or not UTF-8, which a job's spec cannot hold; export it in a step";
    } else if (name == "HOME") {
      why = "HOME is /root in the image; export another in a step";
    }
    if (why.empty())
      variables[name] = value;
    else
      problems.add(origin("env"), why);
  }
  return variables;
}

void refuse_peers(const std::vector<Step>& steps, const JobSpec& spec, const Origins& origin,
                  Problems& problems) {
  const auto refuse = [&](const std::string& where, const std::string& what) {
    problems.add(where, what + " needs ssh to the workers, which a Vertex AI job does not have");
  };
  // As flags they have been refused with the others that need ssh.
  if (spec.peers && !origin.is_flag("peers")) refuse(origin("peers"), "peers");
  if (spec.peer_ssh && !origin.is_flag("peer_ssh")) refuse(origin("peer_ssh"), "peer_ssh");
  for (const Step& step : steps) {
    if (step.needs_peers) refuse("", step.label);
  }
}

}  // namespace

ImageStage plan_stage(const StepSpec& steps, const JobSpec& spec, const Origins& origin, Problems& problems) {
  const std::vector<Step> gathered = gather_steps(steps, problems);
  refuse_peers(gathered, spec, origin, problems);
  ImageStage stage{.uploads = resolve_uploads(spec.upload, origin("upload"), problems),
                   .exclusions = {spec.upload_exclude, spec.never_upload, /*is_for_image=*/true},
                   .python = python_needed(gathered),
                   .variables = public_variables(spec, origin, problems)};
  // In the spec they can change without a new image.
  if (std::ranges::all_of(steps.arguments, survives_a_spec)) {
    stage.steps = compose_forwarding(gathered, steps, !spec.upload.empty());
    stage.arguments = steps.arguments;
  } else {
    problems.attempt("", [&] { stage.steps = compose(gathered, steps, !spec.upload.empty()).text; });
  }
  return stage;
}

}  // namespace tpu
