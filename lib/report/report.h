#pragma once

#include "report/last_words.h"
#include "report/log_files.h"
#include "report/printer.h"
#include "run/events.h"

namespace tpu {

/// Sends a run's events to the printer, the log files and the status line.
class Report : public RunListener {
 public:
  struct Options {
    std::string output = "none";
    std::string log_dir;
    bool verbose = false;
  };

  Report(Console& console, const std::vector<WorkerId>& workers, const Options& options);
  ~Report() override { console_.set_status(""); }

  void on_output(size_t index, Channel channel, std::string_view bytes) override;
  void on_finished(size_t index, const Result& result) override { printer_->on_finished(index, result); }
  void on_progress(const std::vector<Activity>& workers, Clock::duration elapsed) override;
  void on_notice(const std::string& text) override { console_.say(text); }
  bool congested() const override { return console_.congested(); }

  /// See Printer::print_held.
  bool print_held() { return printer_->print_held(); }
  const std::vector<LastWords>& last_words() const { return last_words_; }
  /// Why some output was not kept; empty if all was.
  std::string failure() const {
    return logs_ && !logs_->failure().empty() ? logs_->failure() : printer_->failure();
  }

 private:
  void show_delay(const std::vector<Activity>& workers, Clock::duration elapsed);

  Console& console_;
  bool verbose_;
  std::unique_ptr<Printer> printer_;
  std::optional<LogFiles> logs_;
  std::vector<LastWords> last_words_;
  Clock::duration bars_shown_at_{};
  std::optional<Clock::duration> delay_due_;
};

}  // namespace tpu
