#include "transfer/upload_files.h"

#include <fmt/format.h>

#include "base/errors.h"
#include "process/capture.h"

namespace tpu {
namespace {

constexpr size_t kMostFiles = 200'000;

class Lister {
 public:
  Lister(Loop& loop, fs::path root) : loop_(loop), root_(std::move(root)) {}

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
  Strings names_;
  Strings special_;
};

}  // namespace

Listing list_upload(Loop& loop, const fs::path& folder) {
  return Lister(loop, folder).list();
}

}  // namespace tpu
