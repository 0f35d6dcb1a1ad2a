#include "vertex/image_plan.h"

#include <fmt/format.h>

#include "base/shell.h"

namespace tpu {
namespace {

// image/start.sh knows these two as well.
constexpr std::string_view kImageHome = "/root";
constexpr std::string_view kImageTools = "/opt/tpu-config";

std::string base_image_of(const Submission& submission) {
  if (!submission.base_image.empty()) return submission.base_image;
  std::string python = submission.setup ? submission.setup->python : "";
  if (python.empty()) python = submission.run.python;
  // The same as the python recipe gives a new venv.
  return "python:" + (python.empty() ? "3.12" : python);
}

std::string start_command(std::string_view stage) {
  return fmt::format(R"(["/bin/bash", "{0}/start.sh", "{0}/{1}.sh"])", kImageTools, stage);
}

/// Gives the lines of the Dockerfile that bring the stage in. Its script starts with `script`.
std::string add_stage(ImagePlan& plan, const std::string& name, const ImageStage& stage, std::string script) {
  std::string lines;
  for (const Upload& upload : stage.uploads) {
    const std::string stem = fmt::format("upload-{}", plan.layers.size() + 1);
    const fs::path place = without_last_slash((fs::path(kImageHome) / upload.destination).lexically_normal());
    fs::path folder = upload.is_folder ? place : place.parent_path();
    // Only the image can tell whether such a place is a new name, or a folder to put the file in.
    if (!upload.is_folder && place.filename() != upload.source.filename()) {
      folder = fs::path(kImageTools) / stem;
      script += fmt::format("mkdir -p {} && cp -pf {} {} || exit\n", quote(parent_of(place)),
                            quote((folder / upload.source.filename()).string()), quote(place.string()));
    }
    plan.layers.push_back({stem + ".tar", upload, stage.exclusions, folder});
    lines += fmt::format("ADD {}.tar /\n", stem);
  }
  plan.texts.emplace_back(name + ".sh", script + stage.steps + "\n");
  return lines + fmt::format("COPY {}.sh {}/\n", name, kImageTools);
}

}  // namespace

ImagePlan plan_image(const Submission& submission) {
  ImagePlan plan;
  std::string dockerfile = fmt::format("FROM {0}\nUSER 0\nCOPY start.sh {1}/\nCOPY sudo {1}/bin/\n",
                                       base_image_of(submission), kImageTools);
  if (submission.setup) {
    std::string exports;
    for (const auto& [name, value] : submission.setup->variables)
      exports += fmt::format("export {}={}\n", name, quote(value));
    dockerfile += add_stage(plan, "setup", *submission.setup, exports);
    dockerfile += "RUN " + start_command("setup") + "\n";
  }
  dockerfile += add_stage(plan, "run", submission.run, "");
  // The base's own CMD would become the steps' arguments.
  dockerfile += "ENTRYPOINT " + start_command("run") + "\nCMD []\n";
  plan.texts.emplace(plan.texts.begin(), "Dockerfile", dockerfile);
  return plan;
}

}  // namespace tpu
