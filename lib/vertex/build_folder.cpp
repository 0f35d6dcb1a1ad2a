#include "vertex/build_folder.h"

#include <fmt/format.h>

#include <set>

#include "base/digest.h"
#include "base/embedded.h"
#include "process/capture.h"

namespace tpu {

BuildFolder::Temporary::Temporary(Loop& loop)
    : path(fs::absolute(folder_from("TMPDIR", "/tmp")) / ("tpu-config-" + random_hex(12))),
      remover(loop,
              {.argv = {"/bin/sh", "-c", R"(read -r line; rm -rf -- "$0")", path.string()},
               .stdio = {lifeline.first.get(), -1, -1}},
              [](int /*status*/) {}) {
  make_private_folder(path);
}

BuildFolder::Temporary::~Temporary() {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

BuildFolder::BuildFolder(Loop& loop, Narrator& narrator, const ImagePlan& plan) : root_(loop) {
  fs::create_directory(path());
  write_file(path() / "start.sh", embedded_files().at("lib/vertex/image/start.sh"));
  write_file(path() / "sudo", embedded_files().at("lib/vertex/image/sudo.sh"));
  fs::permissions(path() / "sudo", fs::perms::owner_all);
  for (const auto& [name, text] : plan.texts) write_file(path() / name, text);

  for (const UploadLayer& layer : plan.layers) {
    narrator.on_waiting("packing " + layer.upload.source.string());
    std::vector<Upload> listed = {layer.upload};
    list_uploads(loop, listed, layer.exclusions);
    for (const std::string& line : omissions(listed)) narrator.on_notice("tpu-config: warning: " + line);
    const Upload& upload = listed.front();
    if (!upload.is_folder) {
      pack(loop, layer, upload.source.parent_path(), {upload.source.filename().string()});
    } else {  // Folders come with their files, so that one which the image has keeps its mode.
      pack(loop, layer, upload.source, upload.listing.names.empty() ? Strings{"."} : upload.listing.names);
    }
  }

  // Of the copies, since the originals may have changed by now.
  Strings parts;
  for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(path()), {}))
    append(parts, {file.filename().string(), digest_file(file, [&] { loop.poll(); })});
  tag_ = digest(parts);
}

void BuildFolder::pack(Loop& loop, const UploadLayer& layer, const fs::path& source,
                       const Strings& names) const {
  // Through a link, tar finds the files under the names that they will have in the image.
  const fs::path top = root_.path / fs::path(layer.archive).stem();
  const fs::path inside = layer.folder.relative_path();
  const fs::path link = without_last_slash(top / inside);
  fs::create_directories(link.parent_path());
  fs::create_directory_symlink(source, link);
  std::string list;
  for (const std::string& name : names) list += (inside / name).string() + '\0';
  write_file(root_.path / "names", list);

  // One owner and one time, so that the same files give the same tag. pip needs a time after 1980.
  const Captured packed =
      capture(loop, {.argv = {"tar", "--create", "--file", (path() / layer.archive).string(), "--directory",
                              top.string(), "--owner=0", "--group=0", "--numeric-owner", "--mtime=@946684800",
                              "--no-recursion", "--null", "--files-from", (root_.path / "names").string()},
                     .env = {{"TAR_OPTIONS", ""}}});
  if (packed.status != 0)
    throw BadInput(
        fmt::format("cannot pack {}: {}", layer.upload.source.string(), cut(packed.err, '\n').first));
}

}  // namespace tpu
