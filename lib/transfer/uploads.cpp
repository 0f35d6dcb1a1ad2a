#include "transfer/uploads.h"

#include <fmt/format.h>

#include "base/shell.h"
#include "config/values.h"
#include "history/history.h"
#include "transfer/rsync.h"

namespace tpu {
namespace {

Upload resolve(const std::string& value) {
  auto [source, destination] = is_present(value) ? std::pair(value, std::string()) : split_upload(value);
  if (!is_present(source)) {
    throw BadInput(
        fmt::format("{}: no such file or folder; check the path", source.empty() ? value : source));
  }
  Upload upload{fs::canonical(source), "", fs::is_directory(source)};
  if (!upload.is_folder && !fs::is_regular_file(source))
    throw BadInput(source + ": is neither a file nor a folder");
  const fs::path name = without_last_slash(fs::absolute(source).lexically_normal()).filename();
  fs::path place = destination.empty() ? name : fs::path(from_worker_home(destination));
  if (place.empty()) throw BadInput(source + ": has no name; give SRC:DEST");
  if (!upload.is_folder && (place == "." || !place.has_filename())) place /= name;
  upload.destination = without_last_slash(place.lexically_normal()).string();
  return upload;
}

}  // namespace

std::vector<Upload> resolve_uploads(const Strings& values, const std::string& origin, Problems& problems) {
  std::vector<Upload> uploads;
  for (const std::string& value : values) {
    problems.attempt(origin, [&] { uploads.push_back(resolve(value)); });
  }
  return uploads;
}

void list_uploads(Loop& loop, std::vector<Upload>& uploads, Exclusions exclusions) {
  exclusions.paths.push_back(History::root().string());
  Problems problems;
  for (Upload& upload : uploads) {
    if (!exclusions.is_for_image) require_rsync();
    problems.attempt(upload.source.string(), [&] {
      try {
        if (upload.is_folder) upload.listing = list_upload(loop, upload.source, exclusions);
      } catch (const fs::filesystem_error& error) {
        throw BadInput(fmt::format("cannot read {}: {}", error.path1().string(), error.code().message()));
      }
    });
  }
  problems.throw_if_any();
}

void list_uploads(Loop& loop, std::vector<Upload>& uploads, const JobSpec& spec) {
  list_uploads(loop, uploads, Exclusions{spec.upload_exclude, spec.never_upload});
}

}  // namespace tpu
