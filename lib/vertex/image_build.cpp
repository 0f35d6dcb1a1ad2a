#include "vertex/image_build.h"

#include <fmt/format.h>

#include "base/shell.h"
#include "gcloud/messages.h"

namespace tpu {
namespace {

constexpr size_t kBuildLinesShown = 20;

std::vector<CloudBuild> builds_in(const Captured& reply) {
  return parse_builds(reply.status == 0 ? reply.out : "").value_or(std::vector<CloudBuild>());
}

class ImageBuilder {
 public:
  ImageBuilder(VertexService& service, const BuildFolder& folder) : service_(service), folder_(folder) {}

  BuildOutcome provide() {
    if (const std::optional<CloudBuild> earlier = find_earlier()) {
      tell(fmt::format("nothing has changed since build {}, so its image is used; --rebuild makes another",
                       earlier->id));
      return {image_of(*earlier), *earlier};
    }
    const CloudBuild build = make();
    if (build.status != "SUCCESS")
      return {"", build, build.status == "CANCELLED" ? Strings() : last_lines(build)};
    tell(fmt::format("built after {}", format_elapsed(Clock::now() - began_)));
    return {image_of(build), build};
  }

 private:
  void tell(const std::string& line) { service_.narrator().on_notice(line); }

  std::string image_of(const CloudBuild& build) const {
    // Under gcloud's builds/use_kaniko, a build reports no digest.
    return build.digest.empty() ? tag_ : commands_.submission.image.text + "@" + build.digest;
  }

  std::optional<CloudBuild> find_earlier() {
    service_.narrator().on_waiting("looking for an earlier build");
    const auto replies = service_.ask_all({commands_.list_any_job(), commands_.list_builds(tag_)});
    // Better to hear it now than after the build.
    if (replies[0].status != 0)
      throw std::runtime_error("cannot use Vertex AI: " + failure_words(replies[0]));
    if (commands_.submission.rebuild) return std::nullopt;
    if (replies[1].status != 0) tell("cannot look for an earlier build: " + failure_words(replies[1]));
    for (const CloudBuild& build : builds_in(replies[1])) {
      if (build.status != "SUCCESS" || build.digest.empty()) continue;
      const Captured image = service_.ask(commands_.describe_image(build.digest));
      if (image.status == 0) return build;
      tell(classify_failure(image.err) == GcloudFailure::not_found
               ? fmt::format("the image of build {} has been deleted", build.id)
               : fmt::format("cannot tell whether the image of build {} is still there: {}", build.id,
                             failure_words(image)));
      break;
    }
    return std::nullopt;
  }

  CloudBuild make() {
    const Loop::Pending deferred = service_.defer_interrupt("the build");
    CloudBuild build;
    try {
      build = start();
      await(build);
    } catch (const Interrupted&) {
      tell("a build may go on; to see: " + quote_all(commands_.list_builds(tag_)));
      throw;
    }
    if (!service_.is_interrupted()) return build;
    if (!build.has_ended()) cancel(build);
    throw Interrupted();
  }

  /// gcloud sends a create again if the reply is lost, so one command may make several builds, or make
  /// one and fail. They share the upload, which gcloud names on stderr.
  CloudBuild start() {
    tell("building " + tag_);
    service_.narrator().on_waiting("sending the image's files");
    const Captured reply = service_.ask(commands_.submit_build(folder_.path(), tag_));
    std::vector<CloudBuild> made = builds_in(reply);
    for (const CloudBuild& build : builds_in(service_.ask(commands_.list_builds(tag_)))) {
      const bool is_ours = !build.source.empty() && contains(reply.err, build.source);
      if (is_ours && (made.empty() || build.id != made.front().id)) made.push_back(build);
    }
    if (made.empty()) throw std::runtime_error("cannot start the build: " + failure_words(reply));
    for (size_t i = 1; i < made.size(); ++i) {
      if (!made[i].has_ended()) cancel(made[i]);
    }
    const CloudBuild& build = made.front();
    tell(fmt::format("build {} has started; its log: {}", build.id,
                     build.log_url.empty() ? quote_all(commands_.on_build("log", build.id)) : build.log_url));
    return build;
  }

  void await(CloudBuild& build) {
    while (!service_.is_interrupted()) {
      const Captured reply = service_.ask(commands_.on_build("describe", build.id));
      if (const std::vector<CloudBuild> seen = builds_in(reply); !seen.empty()) {
        service_.on_look_succeeded();
        build = seen.front();
        if (build.has_ended()) return;
      } else if (!service_.is_interrupted()) {
        service_.on_look_failed(reply, "build " + build.id);
      }
      service_.narrator().on_waiting(
          fmt::format("build: {}, {}", build.status, format_elapsed(Clock::now() - began_)));
      if (!service_.is_interrupted()) service_.pause(began_);
    }
  }

  void cancel(const CloudBuild& build) {
    const Strings argv = commands_.on_build("cancel", build.id);
    const Captured reply = service_.ask(argv);
    tell(reply.status == 0 ? fmt::format("cancelled build {}", build.id)
                           : fmt::format("build {} may go on: {}\nto cancel it: {}", build.id,
                                         failure_words(reply), quote_all(argv)));
  }

  Strings last_lines(const CloudBuild& build) {
    const Captured log = capture(service_.loop(), Gcloud::command(commands_.on_build("log", build.id)));
    if (log.status != 0) return {"cannot read the build's log: " + failure_words(log)};
    Strings lines = words(log.out, "\r\n");
    std::erase_if(lines,
                  [](const std::string& line) { return line.starts_with("-----"); });  // gcloud's frame.
    if (lines.size() > kBuildLinesShown) lines.erase(lines.begin(), lines.end() - kBuildLinesShown);
    return lines;
  }

  VertexService& service_;
  const BuildFolder& folder_;
  const VertexCommands& commands_ = service_.commands;
  const std::string tag_ = commands_.submission.image.text + ":" + folder_.tag();
  const Time began_ = Clock::now();
};

}  // namespace

BuildOutcome provide_image(VertexService& service, const BuildFolder& folder) {
  return ImageBuilder(service, folder).provide();
}

}  // namespace tpu
