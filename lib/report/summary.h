#pragma once

#include "compose/composer.h"
#include "report/last_words.h"
#include "run/pod_result.h"

namespace tpu {

/// What the summary may say beyond the outcomes.
struct SummaryContext {
  const Composition* composition = nullptr;  ///< Known only to the client that launched the run.
  bool keep_going = false;
  std::string run;           ///< Its id, if it can be attached to.
  bool offer_retry = false;  ///< On the workers that failed, if others did not.
  bool all_or_none = false;
  bool tpu_is_gone = false;  ///< Then no remedy would work.
};

/// Things worth knowing even when all went well, such as skipped steps.
Strings remarks(const PodResult& pod, const SummaryContext& context);

/// How much rsync moved, with `verb` saying which way.
Strings transfer_summary(const std::vector<Result>& workers, std::string_view verb);

/// What went wrong where, with remedies; a headline first. Nothing if all went well.
Strings failure_summary(const PodResult& pod, const std::vector<LastWords>& last_words,
                        const SummaryContext& context);

}  // namespace tpu
