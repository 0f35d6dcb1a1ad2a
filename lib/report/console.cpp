#include "report/console.h"

#include <fmt/format.h>

#include <utility>

#include "base/text.h"
#include "report/visible.h"

namespace tpu {

Console::Style Console::style_from_environment() {
  const bool capable = environment_value("TERM") != "dumb";
  return {capable && environment_value("NO_COLOR").empty(), capable};
}

Console::Console(Sink& sink, Style style)
    : sink_(sink), style_(style), is_terminal_{sink.is_terminal(kOut), sink.is_terminal(kErr)} {
  style_.status_line = style.status_line && is_terminal_[kErr];
}

void Console::erase_status() {
  if (std::exchange(status_shown_, false)) sink_.write(kErr, "\r\x1b[K");
}

void Console::write(Channel channel, std::string_view bytes) {
  if (bytes.empty()) return;
  erase_status();  // Also for a pipe, which may lead back to this terminal.
  if (channel == kErr || is_terminal_[kOut]) mid_line_ = !bytes.ends_with('\n');
  sink_.write(channel, bytes);
}

void Console::say(const std::string& line) {
  std::string text = visible(line), shown = text;
  for (const Colour colour : {Colour::red, Colour::green, Colour::yellow, Colour::cyan}) {
    const auto [start, end] = cut(paint(kErr, colour, " "), ' ');
    if (start.empty() || !line.starts_with(start) || !line.ends_with(end)) continue;
    text = visible(line.substr(start.size(), line.size() - start.size() - end.size()));
    shown = paint(kErr, colour, text);
  }
  write(kErr, (mid_line_ ? "\n" : "") + shown + "\n");
  if (tap_) tap_(text);
}

void Console::set_status(const std::string& text) {
  if (text.empty()) return erase_status();
  if (!style_.status_line || mid_line_ || sink_.congested()) return;
  // A line that wraps cannot be erased.
  sink_.write(kErr, fmt::format("\r{}\x1b[K", clip(visible(text), sink_.columns() - 1)));
  status_shown_ = true;
}

std::string Console::paint(Channel channel, Colour colour, const std::string& text) const {
  if (!style_.colour || !is_terminal_[channel]) return text;
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(colour), text);
}

}  // namespace tpu
