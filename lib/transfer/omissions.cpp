// What the user is told about the parts of an upload that stay behind, or do not arrive whole.
#include <fmt/format.h>

#include "transfer/uploads.h"

namespace tpu {
namespace {

bool is_listed(const Upload& upload, const std::string& name) {
  const Strings& names = upload.listing.names;
  const auto inside = std::ranges::lower_bound(names, name + "/");
  return name == "." || std::ranges::binary_search(names, name) ||
         (inside != names.end() && inside->starts_with(name + "/"));
}

/// Whether one of the uploads brings something to this place on a worker.
bool arrives_at(const fs::path& place, const std::vector<Upload>& uploads) {
  return std::ranges::any_of(uploads, [&](const Upload& upload) {
    const fs::path name = place.lexically_relative(upload.destination);
    const auto is_above = [&](const std::string& link) { return name.string().starts_with(link + "/"); };
    return is_listed(upload, name.string()) || std::ranges::any_of(upload.listing.links, is_above);
  });
}

/// One that leads nowhere here loses nothing, and is probably meant for the worker's own disks.
Strings broken_links(const Upload& upload, const std::vector<Upload>& uploads) {
  Strings broken;
  for (const std::string& name : upload.listing.links) {
    std::error_code gone;
    const fs::path target = fs::read_symlink(upload.path_of(name), gone);
    const fs::path place = (fs::path(upload.destination) / name).parent_path() / target;
    if (is_present(upload.path_of(name)) &&
        !arrives_at(without_last_slash(place.lexically_normal()), uploads))
      broken.push_back(name + " -> " + target.string());
  }
  return broken;
}

Strings lfs_pointers(const Upload& upload) {
  constexpr std::uintmax_t kLargestPointer = 1024;
  const auto uses_lfs = [&](const std::string& name) {
    return name.ends_with(".gitattributes") && contains(read_or_empty(upload.path_of(name)), "filter=lfs");
  };
  Strings pointers;
  if (std::ranges::none_of(upload.listing.names, uses_lfs)) return pointers;
  for (const std::string& name : upload.listing.names) {
    std::error_code no_file;
    if (fs::file_size(upload.path_of(name), no_file) < kLargestPointer &&
        read_or_empty(upload.path_of(name)).starts_with("version https://git-lfs.github.com/spec/"))
      pointers.push_back(name);
  }
  return pointers;
}

/// What tools leave in a project, and nobody misses on a worker.
bool is_clutter(const Upload& upload, const fs::path& name) {
  const std::string leaf = name.filename().string();
  return leaf.starts_with('.') || leaf == "__pycache__" || leaf == "node_modules" || leaf.ends_with(".pyc") ||
         leaf.ends_with(".egg-info") || is_present(upload.source / name / "pyvenv.cfg");
}

bool is_python_source(const Upload& upload, const std::string& name) {
  if (name.ends_with(".py")) return true;
  int left = 50;  // It may be a large data set.
  std::error_code no_folder;
  for (const fs::directory_entry& entry : fs::directory_iterator(upload.source / name, no_folder)) {
    if (entry.path().extension() == ".py" || is_present(entry.path() / "__init__.py")) return true;
    if (--left == 0) break;
  }
  return false;
}

Strings ignored_of(const Upload& upload, bool python_sources) {
  Strings names = upload.listing.ignored;
  std::erase_if(names, [&](const std::string& name) {
    return is_clutter(upload, name) || is_python_source(upload, name) != python_sources;
  });
  return names;
}

/// `text` has a "{}" for the first few names.
void tell_of(const Upload& upload, const Strings& names, std::string_view text, Strings& lines) {
  constexpr std::ptrdiff_t kMostNames = 6;
  if (names.empty()) return;
  std::string list = join({names.begin(), names.begin() + std::min(std::ssize(names), kMostNames)}, ", ");
  if (std::ssize(names) > kMostNames) list += fmt::format(" and {} more", std::ssize(names) - kMostNames);
  lines.push_back(upload.source.string() + ": " + replace_all(text, "{}", list));
}

constexpr std::string_view kIgnoredText =
    "left out {}, as an ignore file says; to send one, give it an --upload";

}  // namespace

Strings omissions(const std::vector<Upload>& uploads) {
  Strings lines;
  for (const Upload& upload : uploads) {
    const Listing& listing = upload.listing;
    tell_of(upload, listing.special, "left out {}, as pipes, sockets and devices cannot be sent", lines);
    tell_of(upload, listing.unreadable, "left out {}, which cannot be read", lines);
    tell_of(upload, listing.results, "left out {}, where --fetch or --log_dir writes", lines);
    Strings sources = ignored_of(upload, /*python_sources=*/true);
    std::erase_if(sources, [&](const std::string& name) {
      return arrives_at((fs::path(upload.destination) / name).lexically_normal(), uploads);
    });
    tell_of(upload, sources, kIgnoredText, lines);
    tell_of(upload, broken_links(upload, uploads), "a link is sent, but not what it leads to: {}", lines);
    tell_of(upload, listing.empty_submodules, "a submodule is empty: {}; run git submodule update --init",
            lines);
    tell_of(upload, lfs_pointers(upload), "only the Git LFS pointer is here of {}; run git lfs pull", lines);
  }
  return lines;
}

Strings minor_omissions(const std::vector<Upload>& uploads) {
  Strings lines;
  for (const Upload& upload : uploads)
    tell_of(upload, ignored_of(upload, /*python_sources=*/false), kIgnoredText, lines);
  return lines;
}

}  // namespace tpu
