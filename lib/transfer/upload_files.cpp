#include "transfer/upload_files.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <span>

#include "base/errors.h"
#include "process/capture.h"

namespace tpu {
namespace {

constexpr size_t kMostFiles = 200'000;

bool match_parts(std::span<const std::string> pattern, std::span<const std::string> path, bool needs_more) {
  if (pattern.empty()) return !needs_more || !path.empty();
  if (pattern[0] == "**" && match_parts(pattern.subspan(1), path, needs_more)) return true;
  if (path.empty() || fnmatch(pattern[0].c_str(), path[0].c_str(), 0) != 0) return false;
  return match_parts(pattern.subspan(pattern[0] == "**" ? 0 : 1), path.subspan(1), needs_more);
}

/// As in .gitignore: a "/" ties a pattern to the top, one at its end means a folder, and a folder takes its
/// files along.
bool is_excluded(const std::string& pattern, const std::string& name, bool is_folder) {
  Strings parts = words(pattern, "/");
  if (pattern.find('/') >= pattern.size() - 1) parts.insert(parts.begin(), "**");
  std::erase(parts, ".");
  return match_parts(parts, words(name, "/"), /*needs_more=*/pattern.ends_with('/') && !is_folder);
}

class Lister {
 public:
  Lister(Loop& loop, fs::path root, const Strings& exclusions)
      : loop_(loop), root_(std::move(root)), exclusions_(exclusions) {}

  Listing list() {
    // A folder that git ignores, but that the user names, is wanted whole.
    if (is_in_checkout() && git("", {"check-ignore", "-q", "."}).status != 0) {
      ask_git("");
    } else {
      walk("");
    }
    std::ranges::sort(names_);
    names_.erase(std::unique(names_.begin(), names_.end()),
                 names_.end());  // A file in conflict is listed thrice.
    return {names_, special_};
  }

 private:
  bool is_checkout(const fs::path& folder) const { return is_present(folder / ".git"); }

  bool is_in_checkout() const {
    fs::path folder = root_;
    while (!is_checkout(folder) && folder != folder.parent_path()) folder = folder.parent_path();
    return is_checkout(folder);
  }

  Captured git(const fs::path& folder, const Strings& arguments) {
    if (!find_program("git")) throw BadInput("git is needed to tell what a checkout ignores; install it");
    Strings argv = {"git", "-C", (root_ / folder).string()};
    append(argv, arguments);
    return capture(loop_, {argv});
  }

  // rsync's own .gitignore filter gets "!" patterns wrong.
  void ask_git(const fs::path& folder) {
    const Captured listed = git(folder, {"ls-files", "-zco", "--exclude-standard"});
    if (listed.status != 0) throw BadInput("git cannot list its files: " + cut(listed.err, '\n').first);
    for (std::string name : words(listed.out, std::string_view("\0", 1))) {
      if (name.ends_with('/')) name.pop_back();
      add(folder / name, /*may_walk=*/false);
    }
  }

  void walk(const fs::path& folder) {
    loop_.poll();  // For Ctrl-C.
    for (const fs::directory_entry& entry : fs::directory_iterator(root_ / folder)) {
      add(folder / entry.path().filename(), /*may_walk=*/true);
    }
  }

  /// git also lists deleted files, and submodules by their folder alone.
  void add(const fs::path& name, bool may_walk) {
    const fs::path path = root_ / name;
    const fs::file_status status = fs::symlink_status(path);
    const auto excludes = [&](const std::string& pattern) {
      return is_excluded(pattern, name.string(), fs::is_directory(status));
    };
    if (std::ranges::any_of(exclusions_, excludes)) return;
    if (fs::is_directory(status) && is_checkout(path)) return ask_git(name);
    try {
      if (fs::is_directory(status) && !fs::is_empty(path)) return may_walk ? walk(name) : void();
    } catch (const fs::filesystem_error& error) {
      if (error.code() == std::errc::no_such_file_or_directory) return;  // It came and went.
      throw;
    }
    if (fs::is_other(status)) special_.push_back(name.string());
    if (fs::is_other(status) || !fs::exists(status)) return;
    if (names_.size() == kMostFiles) {
      throw BadInput(
          fmt::format("has over {} files; upload less, or bring data in from a bucket", kMostFiles));
    }
    names_.push_back(name.string());
  }

  Loop& loop_;
  fs::path root_;
  const Strings& exclusions_;
  Strings names_;
  Strings special_;
};

}  // namespace

Listing list_upload(Loop& loop, const fs::path& folder, const Strings& exclusions) {
  return Lister(loop, folder, exclusions).list();
}

}  // namespace tpu
