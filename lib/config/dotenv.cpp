#include "config/dotenv.h"

#include <fmt/format.h>

#include <cstdlib>

#include "base/files.h"
#include "config/unexpanded.h"
#include "config/values.h"

namespace tpu {
namespace {

class DotenvReader {
 public:
  DotenvReader(std::string_view text, std::map<std::string, std::string>& variables)
      : rest_(text), variables_(variables) {}

  std::string_view rest() const { return rest_; }
  /// What is doubtful about the last entry; empty if nothing is.
  const std::string& doubt() const { return doubt_; }

  /// Reads one entry, which may span lines, or one line that has none. It moves on even if it throws.
  void read_entry() {
    const std::string_view from = rest_;
    doubt_.clear();
    std::string_view line = trim(take_line());
    if (line.empty() || line.starts_with('#')) return;
    if (line.starts_with("export ") || line.starts_with("export\t")) line = trim(line.substr(7));
    const size_t equals = line.find('=');
    const std::string name(trim(line.substr(0, equals)));
    check_variable(name);
    if (equals == std::string_view::npos) {
      return set(name, value_of(name, std::nullopt));
    }
    const std::string_view after = line.substr(equals + 1);
    const std::string_view value = trim(after);
    if (value.starts_with('"') || value.starts_with('\'')) {
      set(name, read_quoted(from.substr(static_cast<size_t>(value.data() - from.data())), name));
    } else {
      const std::string_view bare = trim(after.substr(0, std::min(after.find(" #"), after.find("\t#"))));
      find_doubt(name, bare);
      set(name, expand(bare, false));
    }
  }

 private:
  void set(const std::string& name, std::string value) {
    size_ += value.size();
    if (size_ > kVariablesLimit) {
      rest_ = {};
      throw BadInput("the values come to more than the limit of " + format_bytes(kVariablesLimit));
    }
    variables_[name] = std::move(value);
  }

  void find_doubt(const std::string& name, std::string_view text) {
    for (const std::string local : {"HOME", "PATH", "PWD"}) {
      if (contains(text, "${" + local + "}") && !contains(text, "\\${" + local) &&
          !variables_.contains(local)) {
        doubt_ = fmt::format(
            "{0} gets this computer's {1}, not the worker's; for that, write export {0}=... in a step", name,
            local);
      }
    }
    if (has_leading_tilde(text) || has_shell_expansion(replace_all(text, "${", "{")))
      doubt_ = unexpanded_variable(name) + ", and single quotes say that it is meant so";
  }

  std::string_view take_line() {
    const std::string_view line = rest_.substr(0, rest_.find('\n'));
    rest_.remove_prefix(std::min(line.size() + 1, rest_.size()));
    return line;
  }

  std::string read_quoted(std::string_view text, const std::string& name) {
    const char quote = text.front();
    size_t end = 1;
    while (end < text.size() && text[end] != quote) end += quote == '"' && text[end] == '\\' ? 2 : 1;
    if (end >= text.size()) {
      rest_ = {};  // What follows may be the value.
      throw BadInput(fmt::format("the quote of {} is not closed", name));
    }
    rest_ = text.substr(end + 1);
    if (const std::string_view more = trim(take_line()); !more.empty() && !more.starts_with('#'))
      throw BadInput(fmt::format("text follows the closing quote of {}; put it inside", name));
    const std::string_view inside = text.substr(1, end - 1);
    if (quote == '"') find_doubt(name, inside);
    return quote == '"' ? expand(inside, true) : std::string(inside);
  }

  std::string value_of(const std::string& name, const std::optional<std::string>& fallback) const {
    const auto earlier = variables_.find(name);
    const char* value = earlier != variables_.end() ? earlier->second.c_str() : std::getenv(name.c_str());
    if (fallback && (value == nullptr || *value == '\0')) return *fallback;
    // The name is not repeated: it may be part of a secret.
    if (value == nullptr)
      throw BadInput("it uses a variable that is not set; set it, or put the value in single quotes");
    return value;
  }

  /// ${NAME} and ${NAME:-default}. A bare $ stays, as passwords have them.
  std::string expand(std::string_view text, bool has_escapes) const {
    std::string done;
    for (size_t i = 0; i < text.size(); ++i) {
      const size_t close = text.substr(i, 2) == "${" ? text.find('}', i) : std::string_view::npos;
      const size_t escape = has_escapes && text[i] == '\\' && i + 1 < text.size()
                                ? std::string_view("nrt\"\\$").find(text[i + 1])
                                : std::string_view::npos;
      if (escape != std::string_view::npos) {
        done += "\n\r\t\"\\$"[escape];
        ++i;
      } else if (close != std::string_view::npos) {
        const auto [name, fallback] = cut(text.substr(i + 2, close - i - 2), ':');
        done += value_of(name, fallback.starts_with('-') ? std::optional(fallback.substr(1)) : std::nullopt);
        i = close;
      } else {
        done += text[i];
      }
      if (done.size() > kLongestValue)
        throw BadInput("its value is over the limit of " + format_bytes(kLongestValue));
    }
    return done;
  }

  static constexpr size_t kLongestValue = size_t{120} * 1024;

  std::string_view rest_;
  std::string doubt_;
  size_t size_ = 0;
  std::map<std::string, std::string>& variables_;
};

}  // namespace

void read_dotenv(std::string_view text, const std::string& path,
                 std::map<std::string, std::string>& variables, Problems& problems, Problems* warnings) {
  DotenvReader reader(text, variables);
  for (long line = 1; !reader.rest().empty();) {
    const std::string_view before = reader.rest();
    const std::string where = fmt::format("{}:{}", path, line);
    problems.attempt(where, [&] { reader.read_entry(); });
    if (warnings != nullptr && !reader.doubt().empty()) warnings->add(where, reader.doubt());
    line += std::ranges::count(before.substr(0, before.size() - reader.rest().size()), '\n');
  }
}

}  // namespace tpu
