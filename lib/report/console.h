#pragma once

#include <functional>
#include <string>

#include "base/sink.h"

namespace tpu {

enum class Colour { red = 31, green = 32, yellow = 33, cyan = 36 };

/// How words reach the terminal: colour, and one status line that stays below all other output.
class Console {
 public:
  struct Style {
    bool colour = true;
    bool status_line = true;
  };
  /// Obeys NO_COLOR and TERM=dumb.
  static Style style_from_environment();

  Console(Sink& sink, Style style);
  ~Console() { set_status(""); }

  void write(Channel channel, std::string_view bytes);
  /// One line of our own, on stderr. It may be painted as a whole; other control characters are spelled out.
  void say(const std::string& line);
  /// Each such line also goes to `tap`, unpainted. An empty function ends that.
  void copy_to(std::function<void(const std::string&)> tap) { tap_ = std::move(tap); }
  /// An empty text removes the line.
  void set_status(const std::string& text);

  /// Our output now goes to a file.
  void forget_terminal() {
    is_terminal_ = {};
    style_.status_line = status_shown_ = false;
  }

  bool has_status_line() const { return style_.status_line; }
  bool congested() const { return sink_.congested(); }
  int failure() const { return sink_.failure(); }
  std::string paint(Channel channel, Colour colour, const std::string& text) const;

 private:
  void erase_status();

  Sink& sink_;
  Style style_;
  std::function<void(const std::string&)> tap_;
  std::array<bool, 2> is_terminal_;
  bool status_shown_ = false;
  bool mid_line_ = false;  ///< The cursor stands after someone's unfinished line.
};

}  // namespace tpu
