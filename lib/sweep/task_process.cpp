#include "sweep/task_process.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/errors.h"

namespace tpu {
namespace {

constexpr size_t kLongestTaskLine = size_t{1} << 20U;
constexpr std::string_view kUnasked = "unasked";

/// Each NAME=VALUE ends in a NUL, and one more ends the list.
std::string encode_values(const Variables& values) {
  std::string bytes;
  for (const auto& [name, value] : values) bytes.append(name).append("=").append(value) += '\0';
  return bytes + '\0';
}

}  // namespace

TaskStart read_task_start() {
  struct stat input {};
  const bool is_socket = fstat(STDIN_FILENO, &input) == 0 && S_ISSOCK(input.st_mode);
  std::string bytes;
  const auto next_field = [&] {
    while (bytes.find('\0') == std::string::npos) {
      std::array<char, 4096> block{};
      const ssize_t size = is_socket ? read(STDIN_FILENO, block.data(), block.size()) : 0;
      if (size > 0) bytes.append(block.data(), size);
      if (size == 0 || (size < 0 && errno != EINTR))
        throw BadInput("that is a part of a sweep; give the sweep's own folder, which is two above it");
    }
    std::string field = bytes.substr(0, bytes.find('\0'));
    bytes.erase(0, field.size() + 1);
    return field;
  };
  TaskStart start{.is_unasked = next_field() == kUnasked};
  for (Variables* list : {&start.steps, &start.setup}) {
    for (std::string field = next_field(); !field.empty(); field = next_field())
      list->insert(cut(field, '='));
  }
  return start;
}

TaskProcess::TaskProcess(Loop& loop, const fs::path& folder, const Strings& flags, const TaskStart& start,
                         Printer print, std::function<void()> on_news)
    : print_(std::move(print)), on_news_(std::move(on_news)) {
  auto control = socket_pair();
  std::array outputs = {socket_pair(), socket_pair()};
  Command command{.argv = {own_program().string(), "keep", folder.string()},
                  .stdio = {control.second.get(), outputs[kOut].second.get(), outputs[kErr].second.get()},
                  .ends_with_us = true};
  append(command.argv, flags);
  child_.emplace(loop, command, [this](int ended) {
    exit_status_ = ended;
    finish_part();
  });
  control_.emplace(loop, std::move(control.first), [this](std::string_view news) {
    has_new_state = true;
    is_waiting = is_waiting || news.find(kLongWait) != std::string_view::npos;
    on_news_();
  });
  control_->write(std::string(start.is_unasked ? kUnasked : "") + '\0' + encode_values(start.steps) +
                  encode_values(start.setup));
  for (const Channel channel : kChannels) {
    outputs_[channel].emplace(loop, std::move(outputs[channel].first),
                              [this, channel](std::string_view bytes) { on_output(channel, bytes); });
  }
}

void TaskProcess::set_paused(bool paused) {
  for (std::optional<Stream>& output : outputs_) output->set_paused(paused);
}

void TaskProcess::on_output(Channel channel, std::string_view bytes) {
  std::string& text = unfinished_[channel];
  text += bytes;
  if (!text.empty() && !text.ends_with('\n') && (bytes.empty() || text.size() > kLongestTaskLine))
    text += '\n';
  size_t from = 0;
  for (size_t end = 0; (end = text.find('\n', from)) != std::string::npos; from = end + 1) {
    const std::string_view line = std::string_view(text).substr(from, end - from);
    if (channel == kErr) last_error = clip(line, 400);
    print_(channel, line);
  }
  text.erase(0, from);
  if (bytes.empty()) finish_part();
}

void TaskProcess::finish_part() {
  if (--open_parts_ > 0) return;
  status = exit_status_;
  has_new_state = true;
  on_news_();
}

}  // namespace tpu
