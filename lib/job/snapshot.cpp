#include "job/snapshot.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/digest.h"
#include "job/provenance.h"

namespace tpu {
namespace {

using nlohmann::json;

/// Gives what tells this version of it from another; nothing if it has gone since it was listed.
std::optional<std::string> copy_entry(const fs::path& from, const fs::path& to) {
  try {
    const fs::file_status status = fs::symlink_status(from);
    fs::create_directories(fs::is_directory(status) ? to : to.parent_path());
    if (fs::is_directory(status)) return "folder";
    if (fs::is_symlink(status)) {
      fs::copy_symlink(from, to);
      return fs::read_symlink(to).string();
    }
    const auto time = fs::last_write_time(from);
    fs::copy_file(from, to);
    fs::last_write_time(to, time);
    return fmt::format("{} {}", fs::file_size(to), time.time_since_epoch().count());
  } catch (const fs::filesystem_error& error) {
    if (error.code() == std::errc::no_such_file_or_directory) return std::nullopt;
    throw BadInput(fmt::format("cannot keep a copy of {} for later attempts: {}", from.string(),
                               error.code().message()));
  }
}

void copy_upload(Loop& loop, Upload& upload, const fs::path& folder, Strings& versions) {
  // Under its own name, which the workers' manifests go by.
  const fs::path copy = folder / upload.source.filename();
  versions.push_back(upload.destination);
  if (!upload.is_folder) versions.push_back(copy_entry(upload.source, copy).value_or(""));
  if (upload.is_folder) fs::create_directories(copy);
  std::erase_if(upload.listing.names, [&](const std::string& name) {
    loop.poll();  // For Ctrl-C.
    const auto version = copy_entry(upload.source / name, copy / name);
    if (version) append(versions, {name, *version});
    return !version;
  });
  const auto keep_mode = [&](const fs::path& name) {
    std::error_code gone;
    const fs::perms mode = fs::status(upload.source / name, gone).permissions();
    if (!gone) fs::permissions(copy / name, mode | fs::perms::owner_all);
  };
  if (upload.is_folder) {
    keep_mode(".");
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(copy)) {
      if (!entry.is_symlink() && entry.is_directory()) keep_mode(entry.path().lexically_relative(copy));
    }
  }
  upload.source = copy;
}

}  // namespace

std::string take_snapshot(Loop& loop, Plan& plan, const fs::path& folder) {
  list_uploads(loop, plan.uploads, plan.spec.upload_exclude);
  plan.commit = git_commit(loop, plan.uploads);
  const Composition& steps = plan.composition;
  Strings versions = {steps.text};
  json uploads = json::array();
  fs::create_directories(folder);
  for (Upload& upload : plan.uploads) {
    copy_upload(loop, upload, folder / std::to_string(uploads.size()), versions);
    uploads.push_back({upload.source.string(), upload.destination, upload.is_folder, upload.listing.names});
  }
  std::string bytes;  // Unlike JSON text, CBOR takes names that are not UTF-8.
  json::to_cbor({{"text", steps.text},
                 {"identity", steps.identity},
                 {"family", steps.family},
                 {"content", steps.content},
                 {"commit", *plan.commit},
                 {"uploads", uploads}},
                bytes);
  write_file(folder / "plan", bytes);
  return digest(versions);
}

bool restore_snapshot(const fs::path& folder, Plan& plan) {
  try {
    const json stored = json::from_cbor(read_or_empty(folder / "plan"));
    Plan restored = plan;
    restored.composition.text = stored.at("text");
    restored.composition.identity = stored.at("identity");
    restored.composition.family = stored.at("family");
    restored.composition.content = stored.at("content");
    restored.commit = stored.at("commit").get<std::string>();
    restored.uploads.clear();
    for (const json& upload : stored.at("uploads"))
      restored.uploads.push_back(
          {upload.at(0).get<std::string>(), upload.at(1), upload.at(2), {upload.at(3)}});
    plan = std::move(restored);
    return true;
  } catch (const json::exception&) {
    return false;
  }
}

}  // namespace tpu
