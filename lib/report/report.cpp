#include "report/report.h"

#include "report/status_line.h"

namespace tpu {

using namespace std::chrono_literals;

Report::Report(Console& console, const std::vector<WorkerId>& workers, const Options& options)
    : console_(console),
      verbose_(options.verbose),
      printer_(make_printer(options.output, workers, console)),
      last_words_(workers.size()) {
  if (!options.log_dir.empty()) logs_.emplace(options.log_dir, workers);
}

void Report::on_output(size_t index, Channel channel, std::string_view bytes) {
  if (logs_) logs_->write(index, channel, bytes);
  last_words_[index].add(channel, bytes);
  printer_->on_output(index, channel, bytes);
}

void Report::on_progress(const std::vector<Activity>& workers, Clock::duration elapsed) {
  if (elapsed - bars_shown_at_ >= 1s) {
    bars_shown_at_ = elapsed;
    printer_->show_progress();
  }
  if (verbose_ || !console_.has_status_line()) show_delay(workers, elapsed);
  console_.set_status(status_text(workers, elapsed));
}

void Report::show_delay(const std::vector<Activity>& workers, Clock::duration elapsed) {
  const std::string delay = delay_text(workers);
  if (delay.empty()) return delay_due_.reset();
  if (!delay_due_) delay_due_ = elapsed + (verbose_ ? 0s : 1s);
  if (elapsed < *delay_due_) return;
  delay_due_ = elapsed + (verbose_ ? 2s : 10s);
  console_.say(delay);
}

}  // namespace tpu
