#pragma once

#include "base/files.h"
#include "base/text.h"

namespace tpu {

/// The lines of ignore files of one kind. The last line that matches a name decides.
class IgnoreRules {
 public:
  enum class Syntax {
    git,     ///< A line with no "/" matches at any depth, and nothing comes back from an ignored folder.
    gcloud,  ///< The same, and "#!include:FILE" reads another file.
    docker,  ///< Every line starts at the top, and "!" can bring a file back from an ignored folder.
  };

  explicit IgnoreRules(Syntax syntax) : syntax_(syntax) {}

  /// `base` is the folder that it holds for; it and all names are relative to one top.
  void add_line(std::string_view line, const std::string& base = "");
  /// Does nothing if there is no such file. Throws BadInput if it cannot be read as text.
  void add_file(const fs::path& file, const std::string& base = "");

  /// The folders above `name` must have been asked about already.
  bool ignores(const std::string& name, bool is_folder) const;
  /// Whether a line is a bare "*".
  bool has_catch_all() const;

 private:
  struct Rule {
    std::string base;  ///< Empty, or ends in "/".
    Strings parts;
    bool is_negated = false;
    bool is_for_folders = false;
  };

  Syntax syntax_;
  std::vector<Rule> rules_;
};

}  // namespace tpu
