#pragma once

#include "gcloud/client.h"
#include "process/writer.h"
#include "report/console.h"

namespace tpu {

/// What every verb works with.
struct Context {
  explicit Context(const Settings& given) : settings(given) {}

  /// Waits until our output is written. Ctrl-C ends the process at once, since it may never be.
  void flush();

  const Settings& settings;
  Loop loop;
  Writer writer;
  Console console{writer, Console::style_from_environment()};
  Gcloud gcloud{loop, settings, [this](const std::string& line) { console.say(line); }};
};

}  // namespace tpu
