#include "target/inventory.h"

namespace tpu {
namespace {

constexpr std::array kKinds = {Resource::tpu, Resource::queued_resource};

}  // namespace

std::vector<Strings> inventory_commands(TpuAddress project) {
  project.target.tpu_zone = "-";
  std::vector<Strings> commands;
  for (const Resource kind : kKinds)
    commands.emplace_back(project.argv(kind, "list", "")).emplace_back("--format=json");
  return commands;
}

std::vector<Holding> take_inventory(Gcloud& gcloud, const TpuAddress& project) {
  std::vector<Command> commands;
  for (const Strings& argv : inventory_commands(project)) commands.push_back(Gcloud::command(argv));
  std::vector<Holding> holdings;
  const auto* kind = kKinds.begin();
  for (const Captured& answer : gcloud.run(commands, /*quiet=*/true)) {
    gcloud.relay(answer.err);
    if (answer.status != 0) throw_gcloud_failure(answer.err, "the project");
    for (Description& description : parse_descriptions(answer.out))
      holdings.push_back({*kind, std::move(description)});
    ++kind;
  }
  return holdings;
}

}  // namespace tpu
