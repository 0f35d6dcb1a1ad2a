#include "process/batch.h"

#include <list>

namespace tpu {
namespace {

struct Batch {
  void start_next() {
    const size_t index = captures.size();
    if (index == commands.size()) return;
    captures.emplace_back(
        loop, commands[index],
        [this, index](Captured captured) {
          results[index] = std::move(captured);
          if (++finished == commands.size()) return finish();
          start_next();
        },
        [this, index](Channel channel, std::string_view bytes) {
          if (watcher) watcher(index, channel, bytes);
          return true;
        });
  }

  void finish() {
    const auto action = std::move(done);
    action(std::move(results));
  }

  Loop& loop;
  std::vector<Command> commands;
  std::function<void(std::vector<Captured>)> done;
  std::function<void(size_t, Channel, std::string_view)> watcher;
  std::vector<Captured> results{commands.size()};
  std::list<Capture> captures;
  size_t finished = 0;
  Loop::Pending nothing_to_do;
};

}  // namespace

Loop::Pending start_batch(Loop& loop, std::vector<Command> commands, size_t width,
                          std::function<void(std::vector<Captured>)> done,
                          std::function<void(size_t, Channel, std::string_view)> watcher) {
  auto batch = std::make_shared<Batch>(Batch{loop, std::move(commands), std::move(done), std::move(watcher)});
  if (batch->commands.empty())
    batch->nothing_to_do = loop.after(Duration::zero(), [self = batch.get()] { self->finish(); });
  for (size_t i = 0; i < width; ++i) batch->start_next();
  return batch;
}

std::vector<Captured> run_batch(Loop& loop, std::vector<Command> commands, size_t width,
                                std::function<void(size_t, Channel, std::string_view)> watcher) {
  std::optional<std::vector<Captured>> results;
  const Loop::Pending batch = start_batch(
      loop, std::move(commands), width, [&](std::vector<Captured> all) { results = std::move(all); },
      std::move(watcher));
  loop.run_until([&] { return results.has_value(); });
  return *results;
}

}  // namespace tpu
