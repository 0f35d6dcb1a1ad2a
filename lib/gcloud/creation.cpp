#include "gcloud/creation.h"

#include <fmt/format.h>

#include "base/shell.h"

namespace tpu {
namespace {

std::string default_runtime(const std::string& type) {
  const std::string generation = cut(api_type(type), '-').first;
  if (generation == "v5litepod") return "v2-alpha-tpuv5-lite";
  if (generation == "v5p") return "v2-alpha-tpuv5";
  return generation == "v6e" ? "v2-alpha-tpuv6e" : "tpu-ubuntu2204-base";
}

Strings own_flags(const CreateSpec& spec) {
  Strings flags;
  for (const std::string& text : spec.create_flag) append(flags, split_quoted(text));
  return flags;
}

bool has_flag(const Strings& flags, std::string_view start) {
  return std::ranges::any_of(flags, [&](const std::string& flag) { return flag.starts_with(start); });
}

/// gcloud takes only the last --labels, so ours joins the user's.
void add_label(Strings& flags) {
  const std::string ours = fmt::format("{}={}", kLabelKey, kLabelValue);
  for (size_t i = flags.size(); i-- > 0;) {
    if (!flags[i].starts_with("--labels=") && (i == 0 || flags[i - 1] != "--labels")) continue;
    flags[i] += "," + ours;
    return;
  }
  append(flags, {"--labels", ours});
}

}  // namespace

std::string api_type(const std::string& type) {
  return type.starts_with("v5e-") ? "v5litepod" + type.substr(3) : type;
}

bool asks_for_spot(const CreateSpec& spec) {
  const Strings flags = own_flags(spec);
  return spec.spot || has_flag(flags, "--spot") || has_flag(flags, "--preemptible") ||
         has_flag(flags, "--best-effort");
}

Strings create_argv(const TpuAddress& tpu, const CreateSpec& spec, Duration expiry) {
  const bool is_queued = tpu.resource() == Resource::queued_resource;
  const std::string& type = tpu.target.tpu_type;
  Strings flags = own_flags(spec);
  Strings argv = tpu.argv(tpu.resource(), "create", tpu.name());
  append(argv, {"--accelerator-type", api_type(type), is_queued ? "--runtime-version" : "--version",
                spec.runtime_version.empty() ? default_runtime(type) : spec.runtime_version});
  if (spec.spot) argv.emplace_back("--spot");
  if (is_queued) {
    const int slices = spec.slices.value_or(1);
    append(argv,
           slices > 1 ? Strings{"--node-count", std::to_string(slices)} : Strings{"--node-id", tpu.name()});
    // Alpha would also send the model STANDARD, which the service refuses.
    if (asks_for_spot(spec) && tpu.connection.use_alpha && !has_flag(flags, "--provisioning-model"))
      append(argv, {"--provisioning-model", "spot"});
    if (!has_flag(flags, "--valid-until"))
      append(argv, {"--valid-until-duration",
                    fmt::format("{}s", std::chrono::ceil<std::chrono::seconds>(expiry).count())});
  }
  add_label(flags);
  append(argv, flags);
  argv.emplace_back("--quiet");
  return argv;
}

Strings delete_argv(const TpuAddress& tpu, bool even_if_granted) {
  Strings argv = tpu.argv(tpu.resource(), "delete", tpu.name());
  argv.emplace_back("--quiet");
  if (even_if_granted && tpu.resource() == Resource::queued_resource) argv.emplace_back("--force");
  return argv;
}

}  // namespace tpu
