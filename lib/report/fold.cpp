#include "report/fold.h"

#include <algorithm>

namespace tpu {

FoldPrinter::FoldPrinter(const Workers& workers, Console& console) : console_(console) {
  for (const Channel channel : kChannels) {
    for (const WorkerId& id : workers)
      sources_.push_back({id, channel, LineSplitter(longest_line(workers.size()))});
  }
}

LineSplitter::Emit FoldPrinter::keep_in(Source& source) {
  return [this, &source](std::string_view text, bool whole) {
    if (!failure_.empty()) return;
    try {
      source.text.append(text);
      if (whole) source.text.append("\n");
    } catch (const std::system_error& error) {
      // The scripts go on, so their outcomes are still wanted.
      failure_ = "the folded output is incomplete, as TMPDIR could not hold it: " + error.code().message();
    }
  };
}

void FoldPrinter::on_output(size_t index, const Chunk& chunk) {
  Source& source = sources_[chunk.channel * sources_.size() / 2 + index];
  source.lines.feed(chunk.bytes, keep_in(source));
}

std::deque<FoldPrinter::Fold> FoldPrinter::find_folds() {
  std::deque<Fold> folds;
  for (Source& source : sources_) {
    source.lines.finish(keep_in(source));
    if (source.text.size() == 0) continue;
    auto fold = std::ranges::find_if(folds, [&](const Fold& known) {
      return known.source->channel == source.channel && known.source->text == source.text;
    });
    if (fold == folds.end()) fold = folds.insert(fold, {&source, {}});
    fold->workers.push_back(source.id);
  }
  return folds;
}

bool FoldPrinter::print_held() {
  if (!unprinted_) unprinted_ = find_folds();
  while (!unprinted_->empty() && !console_.congested()) {
    const Fold& fold = unprinted_->front();
    const Channel channel = fold.source->channel;
    if (printed_ == 0)
      console_.write(channel, console_.paint(channel, Colour::cyan, label_of(fold.workers)) + "\n");
    const std::string block = fold.source->text.read(printed_);
    console_.write(channel, block);
    printed_ += block.size();
    if (!block.empty()) continue;
    unprinted_->pop_front();
    printed_ = 0;
  }
  return !unprinted_->empty();
}

}  // namespace tpu
