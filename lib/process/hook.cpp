#include "process/hook.h"

#include <fmt/format.h>

namespace tpu {

using namespace std::chrono_literals;

Hook::Hook(Loop& loop, Narrator& narrator, std::string command)
    : loop_(loop), narrator_(narrator), command_(std::move(command)), order_(loop, 1, /*patience=*/2s) {}

void Hook::call(const std::string& input) {
  if (command_.empty()) return;
  const auto call = calls_.emplace(calls_.end());
  call->turn = order_.join([this, call, input] { start(call, input); });
}

void Hook::start(std::list<Call>::iterator call, const std::string& input) {
  constexpr size_t kMostKept = 300;
  try {
    call->input = input_file(input);
    const auto said = std::make_shared<std::string>();
    call->running.emplace(
        loop_, Command{.argv = {"/bin/sh", "-c", command_}, .stdio = {call->input.get(), -1, -1}},
        [this, call, said](const Captured& done) {
          end(call, done.status == 0 ? "" : fmt::format("exited with {}: {}", done.status, trim(*said)));
        },
        [said](Channel channel, std::string_view bytes) {
          if (channel == kErr) said->append(bytes.substr(0, kMostKept - said->size()));
          return false;
        });
    call->deadline = loop_.after(1min, [this, call] { end(call, "was ended after a minute"); });
  } catch (const std::runtime_error& error) {
    end(call, error.what());
  }
}

void Hook::end(std::list<Call>::iterator call, const std::string& complaint) {
  if (!complaint.empty()) narrator_.on_notice("tpu-config: warning: --on_event " + complaint);
  calls_.erase(call);
}

void Hook::finish() {
  bool is_late = false;
  const Loop::Pending deadline = loop_.after(10s, [&] { is_late = true; });
  const Loop::Pending impatience = loop_.on_interrupt([&] { is_late = true; });
  loop_.run_until([&] { return calls_.empty() || is_late; });
  while (!calls_.empty()) end(calls_.begin(), "was still running at the end, and was ended");
}

}  // namespace tpu
