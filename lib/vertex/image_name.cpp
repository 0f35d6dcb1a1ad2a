#include "vertex/image_name.h"

#include <fmt/format.h>

#include <map>

#include "base/errors.h"

namespace tpu {
namespace {

bool is_image_component(const std::string& part) {
  const auto is_plain = [](char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9'); };
  return !part.empty() && is_plain(part.front()) && is_plain(part.back()) && !contains(part, "..") &&
         std::ranges::all_of(part, [&](char c) { return is_plain(c) || c == '.' || c == '_' || c == '-'; });
}

}  // namespace

ImageName parse_image_name(const std::string& text) {
  Strings parts = split(text, '/');
  if (parts.size() > 1 && parts.back().find_first_of(":@") != std::string::npos)
    throw BadInput("leave out the tag; tpu-config tags each image by what went into it");
  const auto refusal = [&] {
    return BadInput(fmt::format(
        "\"{}\" is not gcr.io/PROJECT/NAME or REGION-docker.pkg.dev/PROJECT/REPOSITORY/NAME, in lower case",
        text));
  };
  if (!std::ranges::all_of(parts, is_image_component)) throw refusal();
  const auto take = [&] {
    if (parts.size() < 2) throw refusal();  // The last is the package.
    std::string first = parts.front();
    parts.erase(parts.begin());
    return first;
  };

  const std::map<std::string, std::string> gcr_locations = {
      {"gcr.io", "us"}, {"us.gcr.io", "us"}, {"eu.gcr.io", "europe"}, {"asia.gcr.io", "asia"}};
  constexpr std::string_view kRegistry = "-docker.pkg.dev";
  const std::string host = take();
  ImageName name{.text = text, .project = take()};
  if (contains(name.project, ".")) name.project += ":" + take();  // A project within a domain.
  if (gcr_locations.contains(host)) {
    name.location = gcr_locations.at(host);
    name.repository = host;
  } else if (host.ends_with(kRegistry)) {
    name.location = host.substr(0, host.size() - kRegistry.size());
    name.repository = take();
  } else {
    throw refusal();
  }
  name.package = join(parts, "/");
  return name;
}

void check_base_image(const std::string& text) {
  if (!made_of(text, "-_./:@") || !made_of(text.substr(0, 1), ""))
    throw BadInput(fmt::format("\"{}\" is not an image's name, such as python:3.11", text));
}

}  // namespace tpu
