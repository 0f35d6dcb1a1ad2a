#include "catch.h"
#include "exit_status.h"
#include "report/printer.h"
#include "report/status_line.h"
#include "report/summary.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;

struct Screen : Sink {
  explicit Screen(bool is_tty = false) : terminal(is_tty) {}
  void write(Channel channel, std::string_view bytes) override { text[terminal ? kOut : channel] += bytes; }
  bool congested() const override { return false; }
  int failure() const override { return 0; }
  bool is_terminal(Channel /*channel*/) const override { return terminal; }
  size_t columns() const override { return 6; }

  bool terminal;
  std::array<std::string, 2> text;
};

PodResult pod_with(const std::vector<Status>& statuses) {
  using enum Status;
  const std::map<Status, Ending> endings = {{ok, Exited()},
                                            {failed, Exited{1}},
                                            {lost, Lost()},
                                            {stopped, Halted()},
                                            {unreachable, NotStarted{NotStarted::Cause::unreachable}},
                                            {timed_out, Halted{Halted::Cause::timed_out}}};
  PodResult pod{.elapsed = 48s};
  for (const Status status : statuses) {
    const int index = static_cast<int>(pod.workers.size());
    pod.workers.push_back({{0, index, index}, endings.at(status)});
  }
  return pod;
}

}  // namespace

TEST_CASE("the summary groups equal outcomes") {
  PodResult pod = pod_with(std::vector(32, Status::ok));
  std::vector<LastWords> said(32);
  for (const size_t index : {5, 17}) {
    pod.workers[index].ending = Exited{1};
    said[index].add(
        {kErr,
         "1%\rERROR: No space left on device\ntpu-config: exit 1 at setup.txt:4: pip install jax[tpu]\n"});
  }
  CHECK(failure_summary(pod, said, {.offer_retry = true}) ==
        Strings{"failed on 2 of 32 workers after 48s", "  [5,17] exit 1 at setup.txt:4: pip install jax[tpu]",
                "         ERROR: No space left on device", "to run it on those again, add: --worker 5,17"});
  CHECK(failure_summary(pod_with({Status::ok}), said, {}).empty());
}

TEST_CASE("which status wins") {
  using enum Status;
  PodResult preempted = pod_with({failed, lost});
  preempted.health.gone = {0};
  CHECK(exit_status({pod_with({ok, ok})}) == 0);
  CHECK(exit_status({preempted}) == 4);
  CHECK(exit_status({pod_with({unreachable, failed, stopped})}) == 1);
  CHECK(exit_status({pod_with({ok, lost, stopped})}) == 3);
  CHECK(exit_status({pod_with({failed, timed_out})}) == 124);
  CHECK(exit_status({pod_with({ok, stopped})}) == 130);
}

TEST_CASE("each form of output") {
  Screen screen;
  Console console(screen, {});
  const Workers workers = {{0, 1, 1}, {0, 2, 2}, {0, 3, 3}};
  const auto show = [&](std::string_view form) {
    const auto printer = make_printer(form, false, workers, console);
    printer->on_output(0, {kOut, "sa", 0, 1500});
    printer->on_output(1, {kOut, "same\n", 0, 1500});
    printer->on_output(0, {kOut, "me\n", 0, 1500});
    printer->on_output(2, {kErr, "caf\xE9", 0, 1500});
    printer->on_finished(2, {workers[2], Exited{1}, 4200ms});
    CHECK_FALSE(printer->print_held());
    return std::exchange(screen.text, {});
  };
  using Both = std::array<std::string, 2>;
  CHECK(show("lines") == Both{"[2] same\n[1] same\n", "[3] caf\xE9\n"});
  CHECK(show("fold") == Both{"[1-2]\nsame\n", "[3]\ncaf\xE9\n"});
  CHECK(show("first") == Both{"same\n", ""});
  CHECK(show("none") == Both{});
  CHECK(show("json")[kOut] ==
        R"({"event":"line","slice":0,"worker":2,"stream":"stdout","text":"same","time":1.5}
{"event":"line","slice":0,"worker":1,"stream":"stdout","text":"same","time":1.5}
{"event":"line","slice":0,"worker":3,"stream":"stderr","text":"caf)"
        "\xEF\xBF\xBD"
        R"(","time":1.5}
{"event":"result","slice":0,"worker":3,"status":"failed","exit_code":1,"seconds":4.2}
)");
}

TEST_CASE("fold tells long outputs apart by one byte, however they arrived") {
  Screen screen;
  Console console(screen, {});
  const auto printer = make_printer("fold", false, {{0, 0, 0}, {0, 1, 1}, {0, 2, 2}}, console);
  const std::string text = std::string(size_t{3} << 20U, 'x') + "\n";
  std::string odd = text;
  odd[70'000] = 'y';
  printer->on_output(0, {kOut, text, 0, 1500});
  printer->on_output(1, {kOut, odd, 0, 1500});
  for (size_t at = 0; at < text.size(); at += 7001)
    printer->on_output(2, {kOut, std::string_view(text).substr(at, 7001), 0, 1500});
  printer->print_held();
  CHECK((screen.text[kOut] == "[0,2]\n" + text + "[1]\n" + odd));
}

TEST_CASE("the status line is clipped, erased before output and kept off an open line") {
  Screen screen(true);
  Console console(screen, {.colour = false});
  console.set_status("1234567");
  console.write(kOut, console.paint(kOut, Colour::red, "open"));
  console.set_status("again");
  console.say("word");
  CHECK(screen.text[kOut] == "\r12345\x1b[K\r\x1b[Kopen\nword\n");
}

TEST_CASE("the status line names the stragglers") {
  const PodResult pod = pod_with({Status::ok, Status::failed, Status::lost, Status::lost});
  std::vector<Activity> workers;
  for (const Result& result : pod.workers) {
    workers.push_back({result.id.worker < 2 ? Activity::Kind::done : Activity::Kind::running, &result});
  }
  CHECK(status_text(workers, 48s) == "1 done, 2 running, 1 failed | 48s | waiting for [2-3]");
  workers[3].kind = Activity::Kind::stopping;
  CHECK(delay_text(workers) == "still exiting: [3]");
}

}  // namespace tpu
