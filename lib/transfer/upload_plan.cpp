#include <fmt/format.h>

#include <memory>

#include "base/digest.h"
#include "base/shell.h"
#include "protocol/requests.h"
#include "transfer/upload_needs.h"

namespace tpu {
namespace {

/// A manifest belongs to a source's name and a destination, so that one upload into a folder never makes
/// another's files look stale.
std::string manifest_name(const Upload& upload) {
  return digest({upload.source.filename().string(), upload.destination});
}

/// The function upload_N of survey.sh.
std::string description_of(size_t number, const SurveyedUpload& surveyed) {
  const Upload& upload = surveyed.upload;
  Strings files, folders, expected;
  for (const Entry& entry : surveyed.entries.all) {
    (files.size() < surveyed.entries.listed ? files : folders).push_back(entry.name);
    expected.push_back(entry.fingerprint);
  }
  const std::string names =
      upload.is_folder
          ? fmt::format("files+=({}) folders+=({})", quote_all(files), quote_all(folders))
          : fmt::format("files=({}); [[ -d $root ]] || files=(\"${{root##*/}}\") root=${{root%/*}}/",
                        quote(upload.source.filename().string()));
  return fmt::format("upload_{}() {{ root={} expected+=({}); {}; }}\n", number,
                     quote_worker_path(upload.destination), quote_all(expected), names);
}

std::string preparation_of(size_t number, const std::vector<Upload>& uploads) {
  const Upload& upload = uploads[number];
  if (!upload.is_folder) return fmt::format("make_folder {}\n", quote(parent_of(upload.destination)));
  Strings sharers;  // Of the manifest.
  for (size_t other = 0; other < uploads.size(); ++other) {
    if (uploads[other].is_folder && manifest_name(uploads[other]) == manifest_name(upload))
      sharers.push_back(std::to_string(other));
  }
  const auto mode = static_cast<unsigned>(fs::status(upload.source).permissions() & fs::perms::all);
  return fmt::format("make_folder {} -m {:o}\ntrack_upload {} {} {} || exit\n", quote(upload.destination),
                     mode | 0700U, number, manifest_name(upload), join(sharers, " "));
}

}  // namespace

TransferPlan plan_uploads(const std::vector<Upload>& uploads, bool delete_stale) {
  const auto surveyed = std::make_shared<std::vector<SurveyedUpload>>();
  std::string descriptions, calls, numbers;
  for (size_t number = 0; number < uploads.size(); ++number) {
    surveyed->push_back({uploads[number], take_fingerprints(uploads[number])});
    descriptions += description_of(number, surveyed->back());
    calls += preparation_of(number, uploads);
    numbers += fmt::format("{} ", number);
  }
  return {.preparation = "require_rsync\n" + calls + "survey\n",
          .needs_of = [surveyed](const WorkerId& /*worker*/,
                                 const std::string& findings) { return needs_from(*surveyed, findings); },
          .prelude = worker_code({"transfer.sh", "survey.sh"}, descriptions,
                                 {{"delete", delete_stale ? "1" : ""}, {"uploads", numbers}})};
}

Strings manifest_names(const std::vector<Upload>& uploads) {
  Strings names;
  for (const Upload& upload : uploads) {
    if (upload.is_folder) names.push_back(manifest_name(upload));
  }
  return names;
}

}  // namespace tpu
