#include "gcloud/route_record.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/ranges.h"

namespace tpu {
namespace {

constexpr std::string_view kAlias = "HostKeyAlias=tpu.";
constexpr const char* kVmRecord = "vm";

[[noreturn]] void become_ssh(Strings argv, const std::string& folder) {
  Strings path = split(environment_value("PATH"), ':');
  std::erase(path, folder);
  setenv("PATH", join(path, ":").c_str(), 1);
  unsetenv(kRouteFolder);
  argv.insert(argv.begin(), "ssh");
  execvp("ssh", pointers_to(argv).data());
  throw std::system_error(errno, std::generic_category(), "cannot start ssh");
}

/// gcloud may first start ssh to try a new key or to check the VM. The last record is the one that stays.
void record_vm_route(Strings route, const fs::path& folder) {
  for (std::string& word : route) {
    if (!word.starts_with(kCertificateOption)) continue;
    // gcloud deletes it as soon as we return.
    write_file(folder / "cert.pub", read_or_empty(word.substr(kCertificateOption.size())));
    word = std::string(kCertificateOption) + (folder / "cert.pub").string();
  }
  write_file(folder / kVmRecord, join(route, std::string_view("\0", 1)));
}

}  // namespace

std::optional<CapturedRoute> parse_route(const Strings& arguments) {
  // The command comes after "--", and is none of our business.
  Strings options(arguments.begin(), std::ranges::find(arguments, "--"));
  const auto alias =
      std::ranges::find_if(options, [](const std::string& word) { return word.starts_with(kAlias); });
  if (alias == options.end()) return std::nullopt;
  const Strings parts = split(alias->substr(kAlias.size()), '-');  // NODEID-WORKER[-SUFFIX]
  const auto worker = parts.size() > 1 ? parse_number(parts[1]) : std::nullopt;
  if (!worker || *worker >= kMostWorkers) return std::nullopt;
  const std::string destination = options.back();
  options.pop_back();
  return CapturedRoute{parts[0], {{.worker = static_cast<int>(*worker)}, options, destination}};
}

int stand_in_for_ssh(const Strings& arguments) {
  const std::string folder = environment_value(kRouteFolder);
  const Strings route(arguments.begin(), std::ranges::find(arguments, "--"));
  // Whatever has an alias is recorded, even one we cannot read: it must not run twice.
  if (std::ranges::none_of(route,
                           [](const std::string& word) { return word.starts_with("HostKeyAlias="); })) {
    become_ssh(arguments, folder);
  }
  if (std::ranges::any_of(
          route, [](const std::string& word) { return word.starts_with("HostKeyAlias=compute."); })) {
    record_vm_route(route, folder);
    return 0;
  }
  const auto captured = parse_route(route);
  const std::string name = captured ? std::to_string(captured->route.id.worker) : "unreadable";
  write_file(fs::path(folder) / (name + ".route"), join(route, std::string_view("\0", 1)));
  return 0;
}

std::vector<CapturedRoute> read_routes(const fs::path& folder) {
  std::vector<CapturedRoute> routes;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() != ".route") continue;
    const auto captured = parse_route(split(read_or_empty(entry.path()), '\0'));
    if (!captured)
      throw std::runtime_error("this gcloud names workers in a way that is not known; try --gcloud_only");
    routes.push_back(*captured);
  }
  std::ranges::sort(routes, {}, [](const CapturedRoute& captured) { return captured.route.id.worker; });
  return routes;
}

std::optional<Route> read_vm_route(const fs::path& folder) {
  const Strings arguments = split(read_or_empty(folder / kVmRecord), '\0');
  if (arguments.size() < 2) return std::nullopt;
  return Route{.options = {arguments.begin(), arguments.end() - 1}, .destination = arguments.back()};
}

}  // namespace tpu
