#pragma once

#include <memory>

#include "base/chunk.h"
#include "protocol/result.h"
#include "report/console.h"

namespace tpu {

/// One form of --output. This base is "none".
class Printer {
 public:
  virtual ~Printer() = default;
  /// Asks it to say on each line which attempt that is of. False if it cannot.
  virtual bool label_lines(int /*attempt*/, bool /*is_setup*/) { return false; }
  virtual void on_output(size_t /*index*/, const Chunk& /*chunk*/) {}
  virtual void on_finished(size_t /*index*/, const Result& /*result*/) {}
  /// Comes about once a second.
  virtual void show_progress() {}
  /// Prints some of what was held back to the end, and says whether there is more.
  virtual bool print_held() { return false; }
  /// Why some output was not printed; empty if all was.
  virtual std::string failure() const { return ""; }
};

std::unique_ptr<Printer> make_printer(std::string_view form, bool timestamps, const Workers& workers,
                                      Console& console);

/// "attempt 2" or "setup of attempt 2".
std::string attempt_label(int attempt, bool is_setup);

/// How long a line may grow before it is passed on in pieces: 1 MiB, less on a large pod.
size_t longest_line(size_t workers);

}  // namespace tpu
