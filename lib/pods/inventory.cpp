#include "pods/inventory.h"

#include "gcloud/group_argv.h"
#include "gcloud/group_description.h"
#include "gcloud/messages.h"
#include "history/group_note.h"

namespace tpu {
namespace {

constexpr std::array kKinds = {Resource::tpu, Resource::queued_resource};

std::vector<Captured> run_quietly(Gcloud& gcloud, const std::vector<Strings>& argvs) {
  std::vector<Command> commands;
  commands.reserve(argvs.size());
  for (const Strings& argv : argvs) commands.push_back(Gcloud::command(argv));
  return gcloud.run(commands, /*quiet=*/true);
}

std::vector<Strings> first_listings(TpuAddress project) {
  project.target.tpu_zone = "-";
  std::vector<Strings> commands;
  for (const Resource kind : kKinds)
    commands.emplace_back(project.argv(kind, "list", "")).emplace_back("--format=json");
  commands.push_back(GroupAddress{project.target, project.connection}.all_groups_argv());
  return commands;
}

Strings named_zones(const TpuAddress& project) {
  Strings zones = project.target.fallback_zone;
  if (!project.target.tpu_zone.empty()) zones.push_back(project.target.tpu_zone);
  std::ranges::sort(zones);
  zones.erase(std::unique(zones.begin(), zones.end()), zones.end());
  return zones;
}

Strings zone_listing(TpuAddress project, Resource kind, const std::string& zone) {
  project.target.tpu_zone = zone;
  Strings argv = project.argv(kind, "list", "");
  argv.emplace_back("--format=json");
  return argv;
}

/// A list of all zones leaves out, without a word, any that did not answer. Asked by name, such a zone fails.
/// Gives what is still not known.
Strings add_named_zones(Gcloud& gcloud, const TpuAddress& project, std::vector<Holding>& holdings) {
  Strings zones = named_zones(project);
  std::erase_if(zones, [&](const std::string& zone) {
    return std::ranges::any_of(holdings, [&](const Holding& held) { return held.description.zone == zone; });
  });
  if (zones.empty()) return {};
  std::vector<Strings> commands;
  for (const std::string& zone : zones) {
    for (const Resource kind : kKinds) commands.push_back(zone_listing(project, kind, zone));
  }
  const std::vector<Captured> answers = run_quietly(gcloud, commands);
  Strings doubts;
  for (size_t i = 0; i < answers.size(); ++i) {
    const std::string start = "what is in " + zones[i / kKinds.size()] + " is not known: ";
    if (answers[i].status == 0) {
      for (Description& description : parse_descriptions(answers[i].out))
        holdings.push_back({kKinds.at(i % kKinds.size()), std::move(description)});
    } else if (doubts.empty() || !doubts.back().starts_with(start)) {
      doubts.push_back(start + error_words(answers[i].err));
    }
  }
  return doubts;
}

/// Needed only if the project has a group.
std::vector<Strings> group_listings(const TpuAddress& project) {
  const GroupAddress groups{project.target, project.connection};
  return {groups.all_vms_argv(), groups.all_templates_argv()};
}

Description describe_group(const Group& group, const std::vector<Vm>& vms, const Hardware& hardware,
                           const std::string& project) {
  Description found{.name = group.name, .zone = group.place, .is_spot = hardware.is_spot};
  found.state = std::ssize(vms) < group.size ? "CREATING" : vms.empty() ? "EMPTY" : "RUNNING";
  Strings names;
  for (const Vm& vm : vms) {
    if (vm.status != "RUNNING") found.state = vm.status;
    found.type = value_in(vm.metadata, "accelerator-type");
    found.created = vm.created;
    names.push_back(vm.name);
  }
  if (found.type.empty()) found.type = hardware.machine;
  if (group.has_failed_slice) found.bad_health = "FAILED";
  found.is_ours =
      read_group_note(History({group.name}, project, group.place)).members == digest_members(names);
  return found;
}

void add_tpu_groups(Gcloud& gcloud, const TpuAddress& project, const std::vector<Group>& groups,
                    std::vector<Holding>& holdings) {
  if (groups.empty()) return;
  const std::vector<Captured> answers = run_quietly(gcloud, group_listings(project));
  if (answers[0].status != 0)
    throw std::runtime_error(explain_compute_failure(answers[0].err, "the project"));
  const std::vector<Vm> all_vms = parse_vms(answers[0].out);
  auto templates = parse_templates(answers[1].status == 0 ? answers[1].out : "[]");
  for (const Group& group : groups) {
    std::vector<Vm> vms;
    std::ranges::copy_if(all_vms, std::back_inserter(vms), [&](const Vm& vm) { return group.owns(vm); });
    if (vms.empty() && answers[1].status != 0)
      throw std::runtime_error(explain_compute_failure(answers[1].err, "the project's templates"));
    const Hardware hardware = vms.empty() ? templates[group.template_url] : vms.front().hardware;
    if (hardware.is_tpu())
      holdings.push_back(
          {Resource::instance_group, describe_group(group, vms, hardware, project.target.project)});
  }
}

}  // namespace

std::vector<Strings> inventory_commands(const TpuAddress& project) {
  std::vector<Strings> commands = first_listings(project);
  for (const std::string& zone : named_zones(project)) {
    for (const Resource kind : kKinds) commands.push_back(zone_listing(project, kind, zone));
  }
  for (Strings& argv : group_listings(project)) commands.push_back(std::move(argv));
  return commands;
}

std::vector<Holding> take_inventory(Gcloud& gcloud, const TpuAddress& project) {
  const std::vector<Captured> answers = run_quietly(gcloud, first_listings(project));
  const Captured& groups = answers.back();
  std::vector<Holding> holdings;
  for (size_t i = 0; i < kKinds.size(); ++i) {
    // A project whose TPUs are all in groups needs no Cloud TPU API.
    if (groups.status == 0 && answers[i].status != 0 && contains(answers[i].err, "SERVICE_DISABLED")) {
      if (i == 0) gcloud.narrator().on_notice("the Cloud TPU API is off, so only instance groups are listed");
      continue;
    }
    gcloud.relay(answers[i].err);
    if (answers[i].status != 0) throw_gcloud_failure(answers[i].err, "the project");
    for (Description& description : parse_descriptions(answers[i].out))
      holdings.push_back({kKinds.at(i), std::move(description)});
  }
  const Strings doubts = answers.front().status == 0 ? add_named_zones(gcloud, project, holdings) : Strings();
  if (groups.status == 0) {
    add_tpu_groups(gcloud, project, parse_groups(groups.out), holdings);
  } else if (classify_failure(groups.err) == GcloudFailure::permission) {
    // The roles for Cloud TPUs do not include this.
    gcloud.narrator().on_notice("instance groups are left out, as your account may not list them");
  } else {
    throw std::runtime_error(explain_compute_failure(groups.err, "the project"));
  }
  if (holdings.empty() && !doubts.empty()) throw std::runtime_error(join(doubts, "\n"));
  for (const std::string& doubt : doubts) gcloud.narrator().on_notice(doubt);
  return holdings;
}

}  // namespace tpu
