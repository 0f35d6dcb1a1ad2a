#include "base/worker_id.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/ranges.h"
#include "base/text.h"

namespace tpu {
namespace {

/// Some slices, and the workers that are meant in each of them.
struct Block {
  Indexes slices;
  Indexes workers;
};

std::vector<Block> blocks_of(const Workers& workers) {
  std::map<int, Indexes> by_slice;
  for (const WorkerId& id : workers) by_slice[id.slice].insert(id.worker);
  std::vector<Block> blocks;
  for (const auto& [slice, indexes] : by_slice) {
    auto block = std::ranges::find(blocks, indexes, &Block::workers);
    if (block == blocks.end()) block = blocks.insert(block, {{}, indexes});
    block->slices.insert(slice);
  }
  return blocks;
}

}  // namespace

std::string WorkerId::file_name() const {
  return sliced ? fmt::format("{}-{}", slice, worker) : std::to_string(worker);
}

std::string label_of(const Workers& workers) {
  Strings parts;
  for (const Block& block : blocks_of(workers)) {
    parts.push_back((workers[0].sliced ? format_ranges(block.slices) + ":" : "") +
                    format_ranges(block.workers));
  }
  return "[" + join(parts, " ") + "]";
}

Strings flags_to_pick(const Workers& workers) {
  Strings flags;
  for (const Block& block : blocks_of(workers)) {
    flags.push_back(fmt::format("{}--worker {}",
                                workers[0].sliced ? "--node " + format_ranges(block.slices) + " " : "",
                                format_ranges(block.workers)));
  }
  return flags;
}

}  // namespace tpu
