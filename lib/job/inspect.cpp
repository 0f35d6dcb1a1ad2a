#include "job/inspect.h"

#include "protocol/requests.h"

namespace tpu {
namespace {

Vitals recall_vitals(const History& history, const RunRecord& run, const WorkerId& id) {
  constexpr size_t kKept = 2048;
  std::array<std::pair<UnixMs, std::string>, 2> tails;
  for (const Channel channel : kChannels) {
    history.read_output(run.id, id.rank, channel,
                        [&](const Chunk& chunk) {
                          auto& [time, text] = tails[channel];
                          time = chunk.time;
                          text += chunk.bytes;
                          text.erase(0, text.size() - std::min(text.size(), kKept));
                        },
                        {.tail = 20});
  }
  std::ranges::sort(tails);
  WorkerRecord record = run.workers.at(id.rank);
  // We saw it run, and cannot see it now.
  if (record.live()) record = {WorkerRecord::State::ended, {id}};
  return parse_vitals(record, "tail\n" + tails[0].second + "\n" + tails[1].second, run.token);
}

}  // namespace

RunStatus read_status(Site& site, Sighting& sighting) {
  const RunRecord& run = sighting.run;
  RunStatus status;
  PodResult answers;
  if (sighting.is_from_history) {
    for (const WorkerId& id : workers_in_history(run, site.target))
      status.workers.push_back(recall_vitals(*site.history, run, id));
  } else if (!run.id.empty()) {
    answers =
        sighting.fleet->collect(workers_of(run, *sighting.fleet), inspect_request(run.id, "print_status"));
    for (const Result& answer : answers.successes()) {
      const auto known = run.workers.find(answer.id.rank);
      const WorkerRecord record =
          known != run.workers.end() ? known->second : WorkerRecord{WorkerRecord::State::lapsed, {answer.id}};
      Vitals& vitals = status.workers.emplace_back(parse_vitals(record, answer.answer, run.token));
      // The record was read a moment before the silence was.
      Duration& elapsed = vitals.record.result.elapsed;
      if (record.live()) elapsed = std::max(elapsed, vitals.silent.value_or(elapsed));
    }
  }
  status.outcome = judge_sighting(sighting, std::move(answers));
  return status;
}

RunStacks read_stacks(Fleet& fleet, const std::string& wanted) {
  const RunList list = list_runs(fleet);
  const std::optional<RunRecord> run = list.pick(wanted);
  if (!run) return {.outcome = fleet.judge(list.answers)};
  if (!run->live()) throw BadInput(run->id + " has ended, so it has no stacks; see tpu-config logs");
  RunStacks found;
  PodResult answers = fleet.collect(workers_of(*run, fleet), inspect_request(run->id, "print_stacks"));
  for (Result& answer : answers.workers) {
    if (answer.status() != Status::ok) continue;
    const auto refuse = [&](const Trouble& trouble) {
      answer.ending = NotStarted{NotStarted::Cause::refused};
      answer.trouble = trouble;
    };
    const auto stacks = parse_stacks(answer.answer);
    if (!stacks) refuse({"it has no py-spy", "install it with: tpu-config --recipe py-spy"});
    if (stacks && stacks->empty()) found.without_python.push_back(answer.id);
    for (const Stack& stack : stacks.value_or(std::vector<Stack>())) {
      if (stack.failed) {
        refuse({"py-spy failed: " + cut(stack.text, '\n').first,
                "py-spy needs sudo without a password, and must know this Python"});
      } else {
        found.stacks.emplace_back(answer.id, stack);
      }
    }
  }
  list.add_unasked(answers);
  found.outcome = fleet.judge(std::move(answers));
  return found;
}

}  // namespace tpu
