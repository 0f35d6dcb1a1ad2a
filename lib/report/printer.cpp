#include "report/printer.h"

#include <fmt/format.h>

#include "report/fold.h"
#include "report/json_events.h"
#include "report/line_splitter.h"

namespace tpu {
namespace {

/// Whole lines as they come, labelled or as JSON.
class LinePrinter : public Printer {
 public:
  LinePrinter(const Workers& workers, Console& console, bool json, bool timestamps)
      : workers_(workers), console_(console), json_(json), timestamps_(timestamps) {
    for (const WorkerId& id : workers) {
      for (const Channel channel : kChannels) {
        sources_.push_back({LineSplitter(longest_line(workers.size())),
                            console.paint(channel, Colour::cyan, label_of({id})) + " "});
      }
    }
  }

  bool label_lines(int attempt, bool is_setup) override {
    for (Source& source : sources_) source.label += attempt_label(attempt, is_setup) + ": ";
    more_keys_ = fmt::format(R"(,"attempt":{}{})", attempt, is_setup ? R"(,"setup":true)" : "");
    return true;
  }

  void on_output(size_t index, const Chunk& chunk) override {
    const std::string_view bytes = chunk.bytes;
    const Channel channel = chunk.channel;
    if (!bytes.empty()) sources_[2 * index + channel].time = chunk.time;
    // In slices, as a line's label or JSON may be many times its length.
    constexpr size_t kSlice = size_t{32} * 1024;
    for (size_t at = 0; at < bytes.size(); at += kSlice) {
      print(index, channel,
            [&](LineSplitter& lines, const auto& emit) { lines.feed(bytes.substr(at, kSlice), emit); });
    }
  }

  void on_finished(size_t index, const Result& result) override {
    for (const Channel channel : kChannels) print(index, channel, &LineSplitter::finish);
    if (json_) console_.write(kOut, result_event(result));
  }

  bool print_held() override {
    for (size_t index = 0; index < workers_.size(); ++index) {
      for (const Channel channel : kChannels) print(index, channel, &LineSplitter::finish);
    }
    return false;
  }

  void show_progress() override {
    for (size_t index = 0; index < workers_.size(); ++index) {
      for (const Channel channel : kChannels) print(index, channel, &LineSplitter::show_progress);
    }
  }

 private:
  struct Source {
    LineSplitter lines;
    std::string label;
    UnixMs time = 0;
  };

  template <typename Action>
  void print(size_t index, Channel channel, Action action) {
    Source& source = sources_[2 * index + channel];
    batch_.clear();
    const std::string label = timestamps_
                                  ? fmt::format("{}{}.{} ", source.label, format_local(source.time, "%F %T"),
                                                source.time / 100 % 10)
                                  : source.label;
    const LineSplitter::Emit emit = [&](std::string_view text, bool whole) {
      if (json_) {
        batch_ += line_event(workers_[index], {channel, text, 0, source.time}, whole);
        batch_.insert(batch_.rfind('}'), more_keys_);
      } else {
        batch_.append(label).append(text) += '\n';
      }
    };
    std::invoke(action, source.lines, emit);
    console_.write(json_ ? kOut : channel, batch_);
  }

  Workers workers_;
  Console& console_;
  bool json_;
  bool timestamps_;
  std::vector<Source> sources_;
  std::string more_keys_;
  std::string batch_;
};

/// The first chosen worker's bytes, untouched.
class FirstPrinter : public Printer {
 public:
  explicit FirstPrinter(Console& console) : console_(console) {}

  void on_output(size_t index, const Chunk& chunk) override {
    if (index == 0) console_.write(chunk.channel, chunk.bytes);
  }

 private:
  Console& console_;
};

}  // namespace

std::string attempt_label(int attempt, bool is_setup) {
  return fmt::format("{}attempt {}", is_setup ? "setup of " : "", attempt);
}

size_t longest_line(size_t workers) {
  constexpr size_t kKiB = 1024;
  return std::clamp<size_t>(4 * kKiB * kKiB / std::max<size_t>(workers, 1), 16 * kKiB, kKiB * kKiB);
}

std::unique_ptr<Printer> make_printer(std::string_view form, bool timestamps, const Workers& workers,
                                      Console& console) {
  if (form == "lines" || form == "json")
    return std::make_unique<LinePrinter>(workers, console, form == "json", timestamps);
  if (form == "fold") return std::make_unique<FoldPrinter>(workers, console);
  if (form == "first") return std::make_unique<FirstPrinter>(console);
  return std::make_unique<Printer>();
}

}  // namespace tpu
