#pragma once

#include <map>

#include "base/duration.h"
#include "base/text.h"

// What gcloud says of managed instance groups and their VMs. Each parser throws std::runtime_error.
namespace tpu {

using Metadata = std::map<std::string, std::string>;

/// What a VM is, or what a template would make.
struct Hardware {
  std::string machine;  ///< "tpu7x-standard-4t".
  bool is_spot = false;

  bool is_tpu() const;
};

/// A VM as its group lists it. One that waits for capacity has only a name.
struct Member {
  std::string name, zone, id;
  std::string status;   ///< The API's word; empty if it does not exist.
  std::string action;   ///< What the group is doing about it; empty if nothing.
  std::string failure;  ///< Why the last try to make it failed.
};

struct Vm {
  std::string name, zone, id, status;
  std::string internal_address, external_address;
  Hardware hardware;
  Metadata metadata;
  UnixMs created = 0, stopped = 0, started = 0;
};

struct Preemption {
  std::string vm_id;
  UnixMs time = 0;
};

struct Group {
  std::string name;
  std::string place;  ///< Its region or zone.
  bool is_regional = false;
  int size = 0;    ///< The VMs that are meant to run.
  int parked = 0;  ///< Those that someone had it stop or suspend.
  bool has_workload_policy = false;
  bool repairs = true;  ///< It makes a failed or preempted VM again.
  std::string template_url;
  bool has_failed_slice = false;  ///< Its chips cannot reach each other until it is resized to 0 and back.

  bool owns(const Vm& vm) const;
};

std::vector<Member> parse_members(std::string_view text);
std::vector<Vm> parse_vms(std::string_view text);
std::vector<Preemption> parse_preemptions(std::string_view text);
Group parse_group(std::string_view text);
std::vector<Group> parse_groups(std::string_view text);
Hardware parse_template(std::string_view text);
/// By URL.
std::map<std::string, Hardware> parse_templates(std::string_view text);

/// The value of `key`; empty if there is none.
std::string value_in(const Metadata& metadata, const std::string& key);
/// The machine type of a slice of several hosts, for a TPU type such as tpu7x-32.
std::string machine_for(const std::string& tpu_type);

}  // namespace tpu
