#include "report/report.h"

#include "report/status_line.h"
#include "report/summary.h"

namespace tpu {

using namespace std::chrono_literals;

void Report::on_detail(const std::string& line) {
  if (spec_.verbose) console_.say(line);
}

void Report::on_run(const RunRecord* run, const History* history) {
  run_ = run;
  history_ = history;
}

void Report::begin_task(const Workers& workers, bool shown) {
  shown_ = shown;
  is_starting_only_ = false;
  has_terminal_.reset();
  printer_ = make_printer(shown && !is_muted_ ? spec_.output : "none", spec_.timestamps, workers, console_);
  bars_shown_at_ = {};
  delay_due_.reset();
  if (!shown) return;
  last_words_.assign(workers.size(), {});
  const bool is_excerpt = history_ == nullptr;
  if (is_excerpt && run_ != nullptr && !printer_->label_lines(run_->attempt, is_setup(*run_)))
    console_.say(attempt_label(run_->attempt, is_setup(*run_)) + ":");
  if (spec_.log_dir.empty()) return;
  if (!logs_) logs_.emplace(spec_.log_dir);
  logs_->open(workers, is_excerpt ? nullptr : run_, history_);
}

bool Report::finish_task() {
  console_.set_status("");
  if (printer_->print_held() && console_.failure() == 0) return true;
  if (failure_.empty())
    failure_ = logs_ && !logs_->failure().empty() ? logs_->failure() : printer_->failure();
  if (logs_) logs_->close();
  return false;
}

void Report::mute() {
  is_muted_ = true;
  printer_ = std::make_unique<Printer>();
}

void Report::on_terminal_lent(size_t index) {
  if (spec_.output != "json") has_terminal_ = index;
}

void Report::on_output(size_t index, const Chunk& chunk) {
  if (!shown_) return;
  if (logs_) logs_->write(index, chunk);
  last_words_[index].add(chunk);
  if (has_terminal_ == index) return console_.write(chunk.channel, chunk.bytes);
  printer_->on_output(index, chunk);
}

void Report::on_transferred(const std::vector<Result>& workers, std::string_view verb) {
  for (const std::string& line : transfer_summary(workers, verb)) console_.say(line);
}

void Report::on_finished(size_t index, const Result& result) {
  if (logs_ && (result.is<Exited>() || result.is<Halted>())) logs_->begin(index);
  if (has_terminal_ == index) has_terminal_.reset();
  if (!is_starting_only_ || result.is<NotStarted>()) printer_->on_finished(index, result);
}

void Report::on_progress(const std::vector<Activity>& workers, Clock::duration elapsed) {
  if (elapsed - bars_shown_at_ >= 1s) {
    bars_shown_at_ = elapsed;
    printer_->show_progress();
  }
  if (spec_.verbose || !console_.has_status_line()) show_delay(workers, elapsed);
  if (!has_terminal_) console_.set_status(status_text(workers, elapsed));
}

void Report::show_delay(const std::vector<Activity>& workers, Clock::duration elapsed) {
  const std::string delay = delay_text(workers);
  if (delay.empty()) return delay_due_.reset();
  if (!delay_due_) delay_due_ = elapsed + (spec_.verbose ? 0s : 1s);
  if (elapsed < *delay_due_) return;
  delay_due_ = elapsed + (spec_.verbose ? 2s : 10s);
  console_.say(delay);
}

}  // namespace tpu
