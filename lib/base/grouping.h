#pragma once

#include <algorithm>
#include <vector>

#include "base/worker_id.h"

namespace tpu {

/// Workers gathered under what they have in common, in order of first appearance.
template <typename Key>
class Grouping {
 public:
  struct Group {
    Key key;
    std::vector<WorkerId> workers;
  };

  void add(const Key& key, const WorkerId& worker) {
    auto group = std::ranges::find(groups_, key, &Group::key);
    if (group == groups_.end()) group = groups_.insert(group, {key, {}});
    group->workers.push_back(worker);
  }

  const std::vector<Group>& groups() const { return groups_; }

 private:
  std::vector<Group> groups_;
};

}  // namespace tpu
