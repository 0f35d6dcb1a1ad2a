#pragma once

#include "config/specs.h"
#include "job/site.h"
#include "report/last_words.h"
#include "report/log_files.h"
#include "report/printer.h"

namespace tpu {

/// Sends a job's events to the printer, the log files and the status line.
class Report : public Observer {
 public:
  Report(Console& console, const OutputSpec& spec) : console_(console), spec_(spec) {}

  void on_notice(const std::string& line) override { console_.say(line); }
  void on_detail(const std::string& line) override;
  void on_waiting(const std::string& text) override { console_.set_status(text); }

  /// With no history, what follows is an excerpt of one attempt among several, and is labelled so.
  void on_run(const RunRecord* run, const History* history) override;
  void begin_task(const Workers& workers, bool shown) override;
  void on_terminal_lent(size_t index) override;
  void on_starting_only() override { is_starting_only_ = true; }
  void on_output(size_t index, const Chunk& chunk) override;
  void on_transferred(const std::vector<Result>& workers, std::string_view verb) override;
  void on_finished(size_t index, const Result& result) override;
  void on_progress(const std::vector<Activity>& workers, Clock::duration elapsed) override;
  bool congested() const override { return console_.congested(); }
  bool reader_left() const override { return shown_ && !outlives_reader_ && console_.failure() == EPIPE; }
  bool finish_task() override;

  /// From now on, scripts' output goes only to --log_dir.
  void mute();
  /// From now on it does not count that nobody reads our output.
  void outlive_reader() { outlives_reader_ = true; }

  /// Of the last task that was shown.
  const std::vector<LastWords>& last_words() const { return last_words_; }
  /// Why some output was not kept; empty if all was.
  const std::string& failure() const { return failure_; }

 private:
  void show_delay(const std::vector<Activity>& workers, Clock::duration elapsed);

  Console& console_;
  const OutputSpec& spec_;
  const RunRecord* run_ = nullptr;
  const History* history_ = nullptr;
  bool is_muted_ = false;
  bool outlives_reader_ = false;
  bool shown_ = false;
  bool is_starting_only_ = false;
  std::optional<size_t> has_terminal_;
  std::unique_ptr<Printer> printer_;
  std::optional<LogFiles> logs_;
  std::vector<LastWords> last_words_;
  std::string failure_;
  Clock::duration bars_shown_at_{};
  std::optional<Clock::duration> delay_due_;
};

}  // namespace tpu
