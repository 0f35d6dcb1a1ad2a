#pragma once

#include <deque>

#include "process/spool.h"
#include "report/line_splitter.h"
#include "report/printer.h"

namespace tpu {

/// Holds all output to the end, then prints each distinct text once under the workers that gave it.
class FoldPrinter : public Printer {
 public:
  FoldPrinter(const Workers& workers, Console& console);

  void on_output(size_t index, const Chunk& chunk) override;
  bool print_held() override;
  std::string failure() const override { return failure_; }

 private:
  struct Source {
    WorkerId id;
    Channel channel;
    LineSplitter lines;
    Spool text;
  };
  struct Fold {
    const Source* source;
    Workers workers;
  };
  LineSplitter::Emit keep_in(Source& source);
  std::deque<Fold> find_folds();

  Console& console_;
  std::vector<Source> sources_;
  std::string failure_;
  std::optional<std::deque<Fold>> unprinted_;
  std::uint64_t printed_ = 0;  ///< Of the first of those.
};

}  // namespace tpu
