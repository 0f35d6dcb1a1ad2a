#include "run/worker.h"

#include "catch.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;
using Stage = Worker::Stage;

/// The field, and not the driver's own assignment.
const std::string kIsNew = "\nis_new=1\nledger";

/// A Worker on a link and a clock that the test plays by hand.
class Scene : private Link, private Worker::Surroundings {
 public:
  explicit Scene(Task given = {.kind = Task::Kind::start}) : task(with_defaults(std::move(given))) {}

  void start() {
    worker.allow(Worker::Permit::start);
    worker.connect();
  }
  void open_session() { listener_->on_connected(); }
  void greet(const std::string& boot = "boot") {
    open_session();
    sent.clear();
    listener_->on_output(kOut, "::hi:: " + boot + "\n");
  }
  void frame(const std::string& words) {
    for (const Channel channel : kChannels) listener_->on_output(channel, "\x1eTOKEN" + words + "\x1f");
  }
  void reply(const std::string& words) { print("\x1eTOKEN" + words + "\x1f"); }
  void run_script() {
    start();
    greet();
    reply("ready");
    frame("begin 0");
  }
  void print(std::string_view bytes) { listener_->on_output(kOut, bytes); }
  void complain(std::string_view bytes) { listener_->on_output(kErr, bytes); }
  void drop(const Trouble& trouble = {"cut"}) { listener_->on_dropped(trouble); }
  void end_transfer(const std::string& failure) { listener_->on_transferred(failure); }
  void pass(Duration duration) {
    for (const Time until = now_ + duration; now_ < until; worker.tick()) now_ += 25ms;
  }
  /// Fails every try to connect, until the worker gives up.
  Duration refuse_all(const Trouble& trouble = {"refused"}) {
    const Time began = now_;
    for (; worker.stage() != Stage::done; pass(25ms)) {
      if (worker.stage() == Stage::connecting) drop(trouble);
    }
    return std::chrono::duration_cast<Duration>(now_ - began);
  }
  Status status() const {
    REQUIRE(worker.stage() == Stage::done);
    return worker.result().status();
  }

  Task task;
  Relay shared;
  StallWatch stalls{1};
  std::string sent;
  std::string shown;
  std::optional<Acquaintance> acquaintance;
  EarlyRequest early;
  int tries = 0;
  int retired = 0;
  Worker worker{0, {}, task, *this, *this};

 private:
  static Task with_defaults(Task base) {
    base.token = "TOKEN";
    base.request = "PROGRAM";
    base.connect_timeout = 60s;
    base.grace = 30s;
    return base;
  }
  void connect(Duration /*limit*/, Link::Listener& listener, EarlyRequest request) override {
    listener_ = &listener;
    early = std::move(request);
    ++tries;
  }
  std::optional<Acquaintance> recall() const override { return acquaintance; }
  bool has_memory() const override { return true; }
  void remember(const Acquaintance& found) override { acquaintance = found; }
  void send(std::string_view bytes) override { sent += bytes; }
  size_t backlog() const override { return 0; }
  void check_health() override {}
  void set_paused(bool /*paused*/) override {}
  void transfer(std::vector<Transfer> /*transfers*/) override {}
  void close() override {}
  void retire_connection() override { ++retired; }

  Time now() const override { return now_; }
  void on_changed(size_t /*index*/) override {}
  void on_output(size_t /*index*/, const Chunk& chunk) override { shown += chunk.bytes; }
  void on_notice(size_t /*index*/, const std::string& /*text*/) override {}
  std::optional<WorkerId> twin_of(size_t /*index*/, const std::string& /*greeting*/) override { return {}; }
  const Strings& runs_to_replace() const override { return none_; }
  Relay& relay() override { return shared; }
  StallWatch& stall_watch() override { return stalls; }

  Link::Listener* listener_ = nullptr;
  Time now_;
  Strings none_;
};

}  // namespace

TEST_CASE("the outcome comes from the frames, after a wait for late output") {
  Scene scene;
  scene.run_script();
  scene.print("a");
  scene.frame("end exit 255 10 - step");
  scene.pass(200ms);
  scene.print("late");
  scene.pass(300ms);
  CHECK(scene.status() == Status::failed);
  CHECK(scene.worker.result().exit_code() == 255);
  CHECK(scene.shown == "alate");
}

TEST_CASE("a background writer that never stops does not hold the run") {
  Scene scene;
  scene.run_script();
  scene.frame("end exit 0 10 -");
  for (int i = 0; i < 15 && scene.worker.stage() != Stage::done; ++i, scene.pass(100ms)) scene.print("x");
  CHECK(scene.status() == Status::ok);
  CHECK(scene.worker.result().output == Output::still_coming);
}

TEST_CASE("connecting is tried until the timeout, unless it cannot help") {
  Scene scene;
  scene.start();
  SECTION("a passing trouble") {
    const Duration taken = scene.refuse_all();
    CHECK((taken >= 60s && taken < 61s));
    CHECK((scene.tries > 10 && scene.tries < 30));
  }
  SECTION("a refused login, no faster than sshd forgives it") {
    scene.refuse_all({"denied", "", Trouble::Kind::refusal});
    CHECK(scene.tries == 14);
  }
  SECTION("a lasting one") {
    scene.drop({"host key", "", Trouble::Kind::lasting});
    CHECK(scene.tries == 1);
  }
  CHECK(scene.status() == Status::unreachable);
}

TEST_CASE("what a login says before it closes or hangs is the cause, on whichever stream") {
  Scene scene;
  scene.start();
  scene.open_session();
  scene.print("banner\r\n1\n2\nUse the admin account\r\n\n");
  scene.complain("Password change required");
  SECTION("it closes") {
    scene.drop({"closed"});
  }
  SECTION("it hangs") {
    scene.pass(61s);
  }
  CHECK_THAT(scene.worker.result().trouble.cause,
             Has(": 1 2 Use the admin account: Password change required") && !Has("banner"));
}

TEST_CASE("after its go, a script may start only from the same record on the same boot") {
  Scene scene;
  scene.start();
  scene.greet();
  const auto retry = [&](const std::string& boot) {
    scene.drop();
    scene.pass(5s);
    scene.greet(boot);
    return scene.sent;
  };
  CHECK_THAT(retry("boot"), Has(kIsNew) && !Has("PROGRAMgo\n"));
  scene.reply("ready");
  CHECK(scene.sent.ends_with("PROGRAMgo\n"));
  CHECK_THAT(retry("boot"), Has("may_start=1") && !Has(kIsNew));
  CHECK_THAT(retry("another boot"), !Has("may_start=1") && !Has(kIsNew));
  retry("boot");
  scene.frame("begin 0");
  CHECK_THAT(retry("boot"), !Has("may_start=1"));
}

TEST_CASE("a dropped run resumes at its offset, and is lost if the worker stays away") {
  Scene scene;
  scene.run_script();
  scene.print("12345");
  scene.pass(10min);
  scene.drop();
  scene.pass(25ms);
  scene.greet();
  CHECK_THAT(scene.sent, Has("from_out=5\n") && Has("from_err=0\n"));
  scene.frame("begin 5");
  scene.drop();
  CHECK(scene.refuse_all() >= 60s);
  CHECK(scene.status() == Status::lost);
  CHECK(scene.worker.result().may_be_running());
}

TEST_CASE("a worker is lost if it may have had its go, and otherwise unreachable") {
  Scene scene;
  scene.start();
  scene.greet();
  const bool ready = GENERATE(false, true);
  if (ready) scene.reply("ready");
  scene.drop();
  scene.refuse_all();
  CHECK(scene.status() == (ready ? Status::lost : Status::unreachable));
}

TEST_CASE("a worker that has kept the driver gets its request and go with the session") {
  Scene first;
  first.run_script();
  CHECK(first.early.program.empty());
  REQUIRE(first.acquaintance);

  Scene scene;
  scene.acquaintance = first.acquaintance;
  scene.start();
  CHECK_THAT(scene.early.program, Has("early_go=1") && Has("PROGRAM") && !Has("supervise"));
  SECTION("it takes them") {
    scene.greet("+boot");
    scene.frame("begin 0");
    scene.frame("end exit 0 1 -");
    scene.drop();
    CHECK(scene.status() == Status::ok);
    CHECK_THAT(scene.sent, !Has("PROGRAM") && !Has("\ngo\n") && !Has("PROGRAMgo\n"));
  }
  SECTION("it has lost the driver") {
    scene.greet("!boot");
    CHECK_THAT(scene.sent, Has(kIsNew) && Has("supervise") && !Has("early_go=1"));
  }
  SECTION("its sshd admits no variable") {
    scene.greet("boot");
    CHECK_THAT(scene.sent, Has("early_go=1") && !Has("supervise"));
  }
  SECTION("the session is cut, so only the ledger can allow a new record") {
    scene.open_session();
    scene.drop();
    scene.pass(5s);
    CHECK(scene.early.program.empty());
    scene.greet();
    CHECK_THAT(scene.sent, !Has(kIsNew) && Has("ledger=" + first.acquaintance->driver));
  }
}

TEST_CASE("a request with a secret waits for the session's stdin") {
  Scene scene({.kind = Task::Kind::start, .has_secrets = true});
  scene.acquaintance = {"boot", new_driver_name()};
  scene.start();
  CHECK(scene.early.program.empty());
  scene.greet();
  CHECK_THAT(scene.sent, Has("PROGRAM") && !Has("supervise"));
}

TEST_CASE("a held worker gets no go, and gives its reservation back when it is stopped") {
  Scene scene({.kind = Task::Kind::start, .all_or_none = true});
  scene.worker.connect();
  scene.greet();
  scene.reply("ready");
  scene.pass(5min);
  scene.worker.stop(Halted::Cause::stopped);
  CHECK_THAT(scene.sent, !Has("\ngo\n") && !Has("PROGRAMgo\n") && Has("withdraw\n"));
  scene.pass(3s);
  CHECK(scene.status() == Status::stopped);
  CHECK(scene.worker.result().is<NotStarted>());
}

TEST_CASE("a login that is out of date is made again, once") {
  Scene scene;
  scene.start();
  scene.greet();
  scene.reply("relogin");
  scene.pass(25ms);
  scene.greet();
  CHECK(scene.retired == 1);
  CHECK_THAT(scene.sent, Has("fresh_login=1"));
}

TEST_CASE("a stop is repeated after a drop, and unconfirmed without an answer") {
  Scene scene;
  scene.run_script();
  scene.worker.stop(Halted::Cause::stopped);
  CHECK(scene.sent.ends_with("stop stopped\n"));
  scene.drop();
  scene.pass(25ms);
  scene.greet();
  CHECK_THAT(scene.sent, Has("stop=stopped\n"));
  scene.frame("begin 0");
  scene.pass(40s);
  CHECK(scene.worker.stopping());
  scene.pass(15s);
  CHECK(scene.status() == Status::stopped);
  CHECK(scene.worker.result().may_be_running());
}

TEST_CASE("heartbeats cease while our reader is stuck, so a stop needs a new session") {
  Scene scene;
  scene.run_script();
  scene.worker.set_paused(true);
  scene.pass(2s);
  scene.sent.clear();
  scene.pass(10s);
  CHECK(scene.sent.empty());
  scene.worker.stop(Halted::Cause::stopped);
  scene.pass(25ms);
  CHECK(scene.tries == 2);
}

TEST_CASE("no step runs after a failed upload") {
  Scene scene({.kind = Task::Kind::start, .files = TransferPlan{"PREPARE", [](const auto&...) {
                                                                  return Needs{std::vector<Transfer>(1)};
                                                                }}});
  scene.start();
  scene.greet();
  scene.reply("ready");
  scene.print("not the script's");
  scene.reply("prepared 0");
  scene.end_transfer("disk full");
  scene.frame("end refused 0 0 -n");
  CHECK(scene.status() == Status::failed);
  CHECK_THAT(scene.sent, Has("PREPARE") && !Has("\ngo\n") && !Has("PROGRAMgo\n"));
  CHECK(scene.shown.empty());
}

TEST_CASE("a cut log means missing output only after a reconnect") {
  Scene scene;
  scene.run_script();
  const bool reconnects = GENERATE(false, true);
  if (reconnects) {
    scene.drop();
    scene.pass(25ms);
    scene.greet();
    scene.frame("begin 0");
  }
  scene.frame("end exit 0 1 -c");
  scene.drop();
  CHECK(scene.status() == Status::ok);
  CHECK(scene.worker.result().output_complete() == !reconnects);
}

}  // namespace tpu
