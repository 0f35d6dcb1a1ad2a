#pragma once

#include <map>
#include <vector>

#include "base/worker_id.h"

namespace tpu {

/// Workers gathered under what they have in common, in order of first appearance.
template <typename Key>
class Grouping {
 public:
  struct Group {
    Key key;
    Workers workers;
  };

  void add(const Key& key, const WorkerId& worker) {
    const auto [place, is_new] = places_.try_emplace(key, groups_.size());
    if (is_new) groups_.push_back({key, {}});
    groups_[place->second].workers.push_back(worker);
  }

  const std::vector<Group>& groups() const { return groups_; }

 private:
  std::vector<Group> groups_;
  std::map<Key, size_t> places_;
};

}  // namespace tpu
