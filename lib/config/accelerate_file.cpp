#include "config/accelerate_file.h"

#include <fmt/format.h>
#include <strings.h>
#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include <nlohmann/json.hpp>

namespace tpu {
namespace {

constexpr int kDeepest = 100;

bool has_ending(const fs::path& path, const char* ending) {
  return strcasecmp(path.extension().c_str(), ending) == 0;
}

/// YAML reads JSON too, and knows line numbers, but not JSON's \uD83D\uDE00 escapes.
std::string json_as_yaml(const std::string& text, const fs::path& path) {
  try {
    const auto shallow = [&](int depth, auto /*event*/, auto& /*value*/) {
      if (depth > kDeepest) throw BadInput(fmt::format("{}: nests too deeply to be a config", path.string()));
      return true;
    };
    return nlohmann::ordered_json::parse(text, shallow).dump(2);
  } catch (const nlohmann::json::exception& error) {
    throw BadInput(fmt::format("{}: not valid JSON: {}", path.string(), cut(error.what(), ' ').second));
  }
}

/// accelerate takes a list of commands, or a list of such lists. Aliases can make either huge.
void flatten(const YAML::Node& node, int levels, Strings& commands, size_t& size) {
  if (node.IsScalar()) {
    commands.push_back(node.Scalar());
    size += node.Scalar().size();
  } else if (node.IsSequence() && levels > 0) {
    for (const YAML::Node& item : node) flatten(item, levels - 1, commands, size);
  } else {
    throw BadInput("commands must be a list of strings; quote a command that has \": \" in it");
  }
  if ((size += 8) > kConfigLimit) throw BadInput("commands grow past the limit of 1 MiB");
}

YAML::Node load(const std::string& text, const fs::path& path) {
  try {
    return YAML::Load(has_ending(path, ".json") ? json_as_yaml(text, path) : text);
  } catch (const YAML::DeepRecursion&) {
    throw BadInput(fmt::format("{}: nests too deeply to be a config", path.string()));
  } catch (const YAML::Exception& error) {
    throw BadInput(fmt::format("{}:{}: not valid YAML: {}", path.string(), error.mark.line + 1, error.msg));
  }
}

}  // namespace

fs::path accelerate_default_config() {
  const fs::path cache = folder_from("XDG_CACHE_HOME", home_folder() / ".cache");
  return folder_from("HF_HOME", cache / "huggingface") / "accelerate/default_config.yaml";
}

bool is_accelerate_config(const fs::path& path) {
  return has_ending(path, ".yaml") || has_ending(path, ".yml") || has_ending(path, ".json");
}

Layer read_accelerate_config(const std::string& text, const fs::path& path, Problems& problems) {
  const YAML::Node root = load(text, path);
  if (root.IsNull()) return {};
  if (!root.IsMap())
    throw BadInput(path.string() + ": is not an accelerate config, which has KEY: VALUE lines");
  const auto given = [&](const std::string& key) {
    return root[key] && !root[key].IsNull() && !(root[key].IsScalar() && root[key].Scalar().empty());
  };
  Layer layer;
  for (const std::string key :
       {"tpu_name", "tpu_zone", given("command_file") ? "command_file" : "commands"}) {
    if (!given(key)) continue;
    const YAML::Node node = root[key];
    // JSON was laid out anew, so its line numbers are not the file's.
    const std::string origin =
        has_ending(path, ".json") ? path.string() : fmt::format("{}:{}", path.string(), node.Mark().line + 1);
    problems.attempt(origin, [&] {
      if (key != "commands" && !node.IsScalar()) throw BadInput(key + " must be a string");
      Strings values;
      size_t size = 0;
      flatten(node, 2, values, size);
      layer.push_back({find_setting(key), values, origin});
    });
  }
  return layer;
}

}  // namespace tpu
