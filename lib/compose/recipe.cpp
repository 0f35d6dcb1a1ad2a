#include "compose/recipe.h"

#include <fmt/format.h>

#include "base/embedded.h"
#include "base/errors.h"
#include "config/toml_document.h"
#include "config/values.h"

namespace tpu {
namespace {

constexpr std::string_view kFolder = "config/recipes/";

/// Typed access to one table, which refuses the keys that nobody asked for.
class Fields {
 public:
  Fields(const toml::table& table, Problems& problems) : table_(table), problems_(problems) {}

  std::optional<std::string> text(const std::string& key) {
    const toml::node* node = get(key, toml::node_type::string, "a string in quotes");
    return node != nullptr ? node->value<std::string>() : std::nullopt;
  }

  bool flag(const std::string& key) {
    const toml::node* node = get(key, toml::node_type::boolean, "true or false");
    return node != nullptr && node->value_or(false);
  }

  int number(const std::string& key, int fallback) {
    const toml::node* node = get(key, toml::node_type::integer, "a number");
    return node != nullptr ? node->value_or(fallback) : fallback;
  }

  Strings list(const std::string& key) {
    Strings items;
    if (const toml::node* node = get(key, toml::node_type::array, "a list of strings")) {
      for (const toml::node& item : *node->as_array()) {
        if (!item.is_string()) problems_.add(origin_of(item), key + " must be a list of strings");
        items.push_back(item.value_or<std::string>(""));
      }
    }
    return items;
  }

  const toml::table* table(const std::string& key) {
    const toml::node* node = get(key, toml::node_type::table, "a table");
    return node != nullptr ? node->as_table() : nullptr;
  }

  void refuse_others() const {
    for (const auto& [key, node] : table_) {
      if (std::ranges::count(known_, key.str()) != 0) continue;
      problems_.add(origin_of(node),
                    fmt::format("unknown key \"{}\"; here there are: {}", key.str(), join(known_, ", ")));
    }
  }

 private:
  const toml::node* get(const std::string& key, toml::node_type type, std::string_view expected) {
    known_.push_back(key);
    const toml::node* node = table_.get(key);
    if (node == nullptr || node->type() == type) return node;
    problems_.add(origin_of(*node), fmt::format("{} must be {}", key, expected));
    return nullptr;
  }

  const toml::table& table_;
  Problems& problems_;
  Strings known_;
};

Parameter read_parameter(const std::string& name, const toml::table& table, Problems& problems) {
  Fields fields(table, problems);
  Parameter parameter{name,
                      fields.text("help").value_or(""),
                      fields.text("default"),
                      fields.list("choices"),
                      fields.flag("list"),
                      fields.flag("path")};
  if (fields.flag("required") == parameter.fallback.has_value()) {
    problems.add(origin_of(table), name + " needs either a default or required = true");
  }
  // Capitals would shadow PATH and its kin.
  if (!is_identifier(name) || name.find_first_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ") != std::string::npos) {
    problems.add(origin_of(table),
                 fmt::format("\"{}\" cannot name a parameter; use a-z, digits and _", name));
  }
  fields.refuse_others();
  return parameter;
}

std::vector<Parameter> read_parameters(const toml::table& tables, Problems& problems) {
  Fields fields(tables, problems);
  std::multimap<toml::source_index, Parameter>
      by_line;  // toml++ sorts keys; the author's order reads better.
  for (const auto& [key, node] : tables) {
    const std::string name(key.str());
    if (const toml::table* table = fields.table(name)) {
      by_line.emplace(node.source().begin.line, read_parameter(name, *table, problems));
    }
  }
  std::vector<Parameter> parameters;
  for (auto& [line, parameter] : by_line) parameters.push_back(std::move(parameter));
  return parameters;
}

Recipe read_recipe(std::string_view text, const fs::path& path, bool is_built_in) {
  const toml::table root = parse_toml(text, path.string());
  Problems problems;
  Fields fields(root, problems);
  Recipe recipe{.name = path.stem().string(),
                .description = fields.text("description").value_or(""),
                .needs = fields.list("needs"),
                .needs_peers = fields.flag("peers"),
                .python = fields.text("python").value_or(""),
                .revision = is_built_in ? fields.number("revision", 1) : 0,
                .script = fields.text("script").value_or("")};
  if (const toml::table* tables = fields.table("parameters"))
    recipe.parameters = read_parameters(*tables, problems);
  fields.refuse_others();
  if (!recipe.python.empty() && !(recipe.python.starts_with("3.") && parse_number(recipe.python.substr(2))))
    problems.add(path.string(), "python must be a version such as \"3.11\"");
  if (trim(recipe.script).empty())
    problems.add(path.string(), "has no script; put script = '''...''' above any table");
  if (recipe.script.find('\0') != std::string::npos)
    problems.add(path.string(), "the script has a NUL character");
  problems.throw_if_any();
  return recipe;
}

}  // namespace

Strings built_in_recipes() {
  Strings names;
  for (const auto& [path, text] : embedded_files()) {
    if (path.starts_with(kFolder)) names.push_back(fs::path(path).stem().string());
  }
  std::ranges::sort(names);
  return names;
}

Recipe load_recipe(const std::string& name_or_path) {
  if (is_recipe_path(name_or_path)) {
    Recipe recipe = read_recipe(read_text(name_or_path, kConfigLimit), name_or_path, /*is_built_in=*/false);
    recipe.path = fs::absolute(name_or_path).lexically_normal();
    return recipe;
  }
  const auto found = embedded_files().find(fmt::format("{}{}.toml", kFolder, name_or_path));
  if (found != embedded_files().end()) return read_recipe(found->second, found->first, /*is_built_in=*/true);
  const std::string hint = suggestion(name_or_path, built_in_recipes());
  throw BadInput(fmt::format("unknown recipe \"{}\"{} There are: {}", name_or_path, hint.empty() ? "." : hint,
                             join(built_in_recipes(), ", ")));
}

}  // namespace tpu
