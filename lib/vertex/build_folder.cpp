#include "vertex/build_folder.h"

#include <fmt/format.h>

#include <set>

#include "base/digest.h"
#include "base/embedded.h"
#include "base/shell.h"
#include "vertex/archive.h"

namespace tpu {
namespace {

// image/start.sh knows these two as well.
constexpr std::string_view kImageHome = "/root";
constexpr std::string_view kImageTools = "/opt/tpu-config";

std::string start_command(std::string_view stage) {
  return fmt::format(R"(["/bin/bash", "{0}/start.sh", "{0}/{1}.sh"])", kImageTools, stage);
}

std::string member_name(const fs::path& path) {
  return without_last_slash(path.lexically_normal()).relative_path().string();
}

Listing list_for_image(Loop& loop, const fs::path& folder, const Strings& exclusions) {
  try {
    return list_upload(loop, folder, exclusions);
  } catch (const fs::filesystem_error& error) {
    throw BadInput(fmt::format("cannot read {}: {}", error.path1().string(), error.code().message()));
  } catch (const BadInput& error) {
    throw BadInput(fmt::format("{}: {}", folder.string(), error.what()));
  }
}

}  // namespace

BuildFolder::Temporary::Temporary()
    : path(fs::absolute(folder_from("TMPDIR", "/tmp")) / ("tpu-config-" + random_hex(12))) {
  make_private_folder(path);
}

BuildFolder::Temporary::~Temporary() {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

BuildFolder::BuildFolder(Loop& loop, const Submission& submission) {
  fs::create_directory(path());
  write_file(path() / "start.sh", embedded_files().at("lib/vertex/image/start.sh"));
  write_file(path() / "sudo", embedded_files().at("lib/vertex/image/sudo.sh"));
  fs::permissions(path() / "sudo", fs::perms::owner_all);

  std::string dockerfile = fmt::format("FROM {0}\nUSER 0\nCOPY start.sh {1}/\nCOPY sudo {1}/bin/\n",
                                       submission.base_image, kImageTools);
  if (submission.setup) {
    std::string exports;
    for (const auto& [name, value] : submission.setup->variables)
      exports += fmt::format("export {}={}\n", name, quote(value));
    dockerfile += add_stage(loop, "setup", *submission.setup, exports);
    dockerfile += "RUN " + start_command("setup") + "\n";
  }
  dockerfile += add_stage(loop, "run", submission.run, "");
  // The base's own CMD would become the steps' arguments.
  dockerfile += "ENTRYPOINT " + start_command("run") + "\nCMD []\n";
  write_file(path() / "Dockerfile", dockerfile);
  texts_.emplace(texts_.begin(), "Dockerfile", dockerfile);

  // Of the copies, since the originals may have changed by now.
  Strings parts;
  for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(path()), {}))
    append(parts, {file.filename().string(), digest_file(file, [&] { loop.poll(); })});
  tagged_image_ = submission.image.text + ":" + digest(parts);
}

std::string BuildFolder::add_stage(Loop& loop, const std::string& name, const Stage& stage,
                                   std::string script) {
  if (!stage.uploads.empty()) script += pack_uploads(loop, name, stage);
  script += stage.steps + "\n";
  write_file(path() / (name + ".sh"), script);
  texts_.emplace_back(name + ".sh", script);
  return (stage.uploads.empty() ? "" : fmt::format("ADD {}.tar /\n", name)) +
         fmt::format("COPY {}.sh {}/\n", name, kImageTools);
}

std::string BuildFolder::pack_uploads(Loop& loop, const std::string& name, const Stage& stage) {
  Archive archive(path() / (name + ".tar"), [&] { loop.poll(); });
  std::vector<Upload> uploads = stage.uploads;
  std::string commands;
  for (size_t index = 0; index < uploads.size(); ++index) {
    Upload& upload = uploads[index];
    const fs::path place = fs::path(kImageHome) / upload.destination;
    if (upload.is_folder) {
      upload.listing = list_for_image(loop, upload.source, stage.exclusions);
      // Other folders come with their files, so one that the image has keeps its mode.
      if (upload.listing.names.empty())
        commands += fmt::format("mkdir -p {} || exit\n", quote(place.string()));
      for (const std::string& file : upload.listing.names)
        archive.add(upload.source / file, member_name(place / file));
    } else if (place.filename() == upload.source.filename()) {
      archive.add(upload.source, member_name(place));
    } else {  // Only the image can tell whether the place is a folder to put the file in.
      const fs::path kept =
          fs::path(kImageTools) / fmt::format("{}-{}", name, index) / upload.source.filename();
      archive.add(upload.source, member_name(kept));
      commands += fmt::format("mkdir -p {} && cp -pf {} {} || exit\n", quote(parent_of(place)),
                              quote(kept.string()), quote(place.string()));
    }
  }
  archive.finish();
  append(omitted_, omissions(uploads));
  return commands;
}

}  // namespace tpu
