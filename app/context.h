#pragma once

#include "config/settings.h"
#include "process/background.h"
#include "process/writer.h"
#include "report/report.h"
#include "report/summary.h"

namespace tpu {

/// What every verb works with.
class Context {
 public:
  Context(const Settings& given, Problems& found) : settings(given), problems(found) {}

  /// The provider of the pod that the settings name, or null. It may add to `problems`.
  Provider* provider();
  /// Throws all problems, and that no pod is named if so. Starts nothing.
  Site& site();

  /// A run's first line: where it goes, and which files had a say in that.
  void announce();
  /// How a verb other than a run begins. False under --debug, where it ends there too.
  bool begin(std::string_view verb);

  /// Says what went wrong, and gives the exit status.
  int conclude(const Outcome& outcome, SummaryContext summary = {});
  /// Says what befell the verb as a whole, as JSON too if that is wanted.
  void complain(std::string_view message, int status);
  /// Gives the status of `action`, or says what it threw and gives the status of that.
  int attempt(const std::function<int()>& action);
  bool wants_json() const { return settings.output == "json"; }

  /// Waits until our output is written. Ctrl-C ends the process at once, since it may never be.
  void flush();

  const Settings& settings;
  Problems& problems;
  Loop loop;
  Writer writer;
  Console console{writer, Console::style_from_environment()};
  Report report{console, settings};
  std::optional<Background> background;  ///< For a keeper that is to detach.

 private:
  std::string announcement();

  std::unique_ptr<Provider> provider_;
  std::optional<History> history_;
  std::optional<Site> site_;
};

}  // namespace tpu
