// Single decisions of the keeper's table. night_test.cpp tries them together.

#include "catch.h"
#include "table_job.h"

namespace tpu::table_test {
namespace {

TEST_CASE("--delete_after end deletes after every end but those by hand", "[table]") {
  for (const Kind kind : {Kind::succeeded, Kind::failed, Kind::timed_out, Kind::deadline, Kind::worker_lost,
                          Kind::pod_lost, Kind::not_reached, Kind::bad_input}) {
    CHECK(cleanup_for(kind, DeleteAfter::end).deletes);
    CHECK(cleanup_for(kind, DeleteAfter::success).deletes == (kind == Kind::succeeded));
    CHECK_FALSE(cleanup_for(kind, DeleteAfter::never).deletes);
  }
  for (const Kind kind : {Kind::stopped, Kind::replaced, Kind::turned_away, Kind::deleted})
    CHECK_FALSE(cleanup_for(kind, DeleteAfter::end).deletes);
}

TEST_CASE_METHOD(Job, "before the first run, only the workers' own silence ends a job at once", "[table]") {
  const bool were_tried = GENERATE(true, false);
  starts()
      .sees(Phase::ready)
      .on(event::Unreachable{.trouble = "no", .were_tried = were_tried})
      .sees(Phase::ready);
  CHECK(has_end(Kind::not_reached) == were_tried);
}

TEST_CASE_METHOD(Job, "a stop during the final fetch leaves the results named as not fetched", "[table]") {
  rules.has_fetch = true;
  REQUIRE(ends(Verdict::succeeded).copies_logs().calls<call::Fetch>());
  CHECK(on(event::EndedByHand()).on(event::Done()).leaves(Ended::Tpu::left));
  CHECK(last.state.progress.results.status == Results::Status::stopped);
}

TEST_CASE_METHOD(Job, "one refusal that sounds final does not leave a TPU billing", "[table]") {
  const event::Ordered denied{Refusal{Refusal::Kind::fatal, "403"}};
  ends(Verdict::succeeded).copies_logs().on(event::Done());
  for (int tries = 0; tries < 3; ++tries) {
    REQUIRE(sees(Phase::ready).on(event::Inspected()).calls<call::Remove>());
    on(denied);
  }
  CHECK(leaves(Ended::Tpu::left));
}

TEST_CASE_METHOD(Job, "what a run's end leads to", "[table]") {
  rules.retries = 1;
  SECTION("a stall is retried, apart from the restarts") {
    CHECK(ends(Verdict::stalled).calls<call::Survey>());
    CHECK(last.state.progress.retries.used == 1);
    CHECK(last.state.progress.restarts.used == 0);
  }
  SECTION("a timeout is final") {
    CHECK(ends(Verdict::timed_out).has_end(Kind::timed_out));
  }
  SECTION("the deadline halts the run") {
    CHECK(runs().on(event::DeadlinePassed()).calls<call::Halt>());
  }
  SECTION("a stop that could not be confirmed by the deadline keeps the TPU") {
    runs().on(event::Followed{{Verdict::stopped}});
    const int silences = GENERATE(0, 1, 2);
    if (silences > 0) on(event::Unreachable{"no answer"});
    if (silences > 1) sees(Phase::unknown);
    CHECK(on(event::DeadlinePassed()).has_end(Kind::stopped));
    CHECK(on(event::Unreachable{"no answer"})
              .sees(Phase::dead)
              .sees(Phase::dead)
              .leaves(Ended::Tpu::left_dead));
  }
  SECTION("an exit 0 before a preemption is no success") {
    CHECK(runs().on(event::Followed{{Verdict::succeeded}}).sees(Phase::dead).calls<call::Remove>());
    CHECK(last.state.end() == nullptr);
  }
  SECTION("under bad health the workers must answer for 15 minutes") {
    runs().on(event::Followed{{Verdict::succeeded}}).sees(Phase::ready, "TIMEOUT");
    CHECK_FALSE(on(event::Surveyed{.ours = JobRun{.id = "run"}}, 13min).has_end(Kind::succeeded));
    CHECK(sees(Phase::ready).on(event::Surveyed{.ours = JobRun{.id = "run"}}, 2min).has_end(Kind::succeeded));
  }
  SECTION("with no login, the end waits for the workers' word") {
    CHECK(runs().on(event::Followed{{Verdict::succeeded}}).sees(Phase::unknown).calls<call::Observe>());
    CHECK(sees(Phase::unknown, "", 15min)
              .on(event::Surveyed{.ours = JobRun{.id = "run"}})
              .has_end(Kind::succeeded));
  }
  SECTION("with the API down, the workers of a TPU that was made anew confirm nothing") {
    runs().on(event::Followed{{Verdict::succeeded}}).sees(Phase::unknown, "", 15min).on(event::Surveyed());
    CHECK(last.state.end() == nullptr);
  }
}

TEST_CASE_METHOD(Job, "when a silent TPU is replaced", "[table]") {
  runs().is_silent();
  SECTION("never while it is healthy") {
    CHECK(sees(Phase::ready).is_silent().sees(Phase::ready, "", 9h).calls<call::Survey>());
  }
  SECTION("not if someone deleted it") {
    CHECK(sees(Phase::absent).sees(Phase::absent).leaves(Ended::Tpu::gone));
  }
  SECTION("not if someone stopped it") {
    CHECK(sees(Phase::stopped).sees(Phase::stopped).leaves(Ended::Tpu::left_dead));
  }
  SECTION("not without --create") {
    rules.cloud.may_create = false;
    CHECK(sees(Phase::dead).calls<call::Observe>());
    CHECK(last.state.in<Acquiring>() != nullptr);
  }
  SECTION("when it stays unhealthy, and after a refusal only on new silence") {
    sees(Phase::ready, "TIMEOUT");
    for (int round = 0; round < 5; ++round)
      REQUIRE(is_silent().sees(Phase::ready, "TIMEOUT", 2min).calls<call::Survey>());
    CHECK(is_silent().sees(Phase::ready, "TIMEOUT", 2min).calls<call::Remove>());
    CHECK(on(event::Ordered{Refusal{Refusal::Kind::passing}})
              .sees(Phase::ready, "TIMEOUT")
              .calls<call::Survey>());
    CHECK(is_silent().sees(Phase::ready, "TIMEOUT").calls<call::Remove>());
  }
  SECTION("not on waking from a long sleep") {
    const Duration sleep = GENERATE(Duration(13min), Duration(8h));
    const bool was_seen_long_before = GENERATE(false, true);
    if (was_seen_long_before) sees(Phase::ready).on(event::Unreachable{"no answer"}, 1h);
    CHECK(
        sees(Phase::ready, "TIMEOUT").is_silent().sees(Phase::ready, "TIMEOUT", sleep).calls<call::Survey>());
  }
  SECTION("when a second look finds no node") {
    const event::Observed hollow{
        {.phase = Phase::coming, .is_ours = true, .is_dying = true, .lacks_node = true}};
    CHECK(on(hollow).calls<call::Observe>());
    CHECK(on(hollow, 45s).calls<call::Remove>());
  }
}

TEST_CASE_METHOD(Job, "a launch that may have started does not give its number to the next", "[table]") {
  rules.restarts = 3;
  const auto comes_back_as = [&](const std::string& id) {
    is_silent().on(event::Observed{{.id = id, .is_ours = true}}).on(event::Surveyed{.next_run = "on " + id});
    if (calls<call::Halt>()) on(event::Done()).on(event::Surveyed{.next_run = "again on " + id});
    REQUIRE(calls<call::Launch>());
    return last.state.progress.run.attempt;
  };
  const auto sets_up = [&] {
    REQUIRE(last.state.progress.run.is_setup);
    on(event::Launched()).on(event::Followed{{Verdict::succeeded}}).on(event::Surveyed{.next_run = "next"});
    return last.state.progress.run.attempt;
  };
  SECTION("where its TPU is lost, and only there") {
    launches();
    CHECK(comes_back_as("1") == 1);
    CHECK(comes_back_as("2") == 2);
    CHECK(comes_back_as("2") == 2);
    CHECK(comes_back_as("3") == 3);
  }
  SECTION("with a setup before each, which spends no number") {
    rules.has_setup = true;
    launches();
    CHECK(comes_back_as("2") == 1);
    CHECK(sets_up() == 1);
    CHECK(comes_back_as("3") == 2);
    CHECK(sets_up() == 2);
  }
}

TEST_CASE_METHOD(Job, "what comes before the delete", "[table]") {
  SECTION("another's run puts it off, and a stop cancels it") {
    ends(Verdict::succeeded).copies_logs().on(event::Done()).sees(Phase::ready);
    CHECK(on(event::Inspected{.user = "eval"}).calls<call::Observe>());
    CHECK(sees(Phase::ready).on(event::Inspected{.is_stopped = true}).leaves(Ended::Tpu::left));
  }
  SECTION("a path that no worker has keeps the TPU only after a success") {
    rules.has_fetch = true;
    const Verdict verdict = GENERATE(Verdict::succeeded, Verdict::failed);
    ends(verdict).copies_logs().on(event::Fetched{.missing = "out"}).on(event::Done()).sees(Phase::ready);
    CHECK(leaves(Ended::Tpu::left) == (verdict == Verdict::succeeded));
  }
  SECTION("a launch whose answer was lost is fetched from") {
    rules.has_fetch = true;
    CHECK(launches().on(event::DeadlinePassed()).on(event::Done()).copies_logs().calls<call::Fetch>());
  }
  SECTION("a new launch takes over a TPU that lingers") {
    rules.linger = 1h;
    CHECK(ends(Verdict::failed).copies_logs().on(event::Done()).last.state.is_lingering());
    CHECK(on(event::Inspected{.successor = "next"}).leaves(Ended::Tpu::handed_over));
  }
  SECTION("--linger holds before the first run too") {
    rules.linger = 1h;
    CHECK(starts().sees(Phase::ready).on(event::Refused{"wrong size"}).last.state.is_lingering());
    CHECK(on(event::Inspected(), 1h).sees(Phase::ready).on(event::Inspected()).calls<call::Remove>());
  }
}

TEST_CASE_METHOD(Job, "--fetch_every copies and goes on following", "[table]") {
  rules.has_fetch = true;
  rules.fetch_every = 5min;
  CHECK(std::get<call::Follow>(runs().last.call).limit == 5min);
  CHECK(on(event::Followed{{Verdict::running}}).calls<call::Fetch>());
  CHECK(on(event::Fetched{.problem = "disk full"}).calls<call::Follow>());
}

TEST_CASE_METHOD(Job, "one look that misses the node does not condemn an unhealthy TPU", "[table]") {
  runs().is_silent().sees(Phase::ready, "TIMEOUT").is_silent();
  on(event::Observed{{.phase = Phase::coming, .is_dying = true, .lacks_node = true}}, 2min);
  CHECK(calls<call::Observe>());
  CHECK(last.state.progress.restarts.used == 0);
}

TEST_CASE_METHOD(Job, "a point's results are lost with an unhealthy TPU, and a job's are waited for",
                 "[table]") {
  rules.role = GENERATE(JobRole::point, JobRole::job);
  rules.has_fetch = true;
  last.state = {{.job = "job", .attempt = 1, .run = {.id = "run"}, .tpu = {.id = "1", .has_run = true}},
                WindingUp{.task = WindingUp::Task::fetch}};
  REQUIRE(starts().is_silent().sees(Phase::ready, "TIMEOUT").calls<call::Fetch>());
  if (rules.role == JobRole::point) {
    for (int keepers = 0; keepers < 100; ++keepers)
      REQUIRE(starts().is_silent().sees(Phase::ready, "TIMEOUT").calls<call::Fetch>());
  }
  is_silent().sees(Phase::ready, "TIMEOUT", kUnhealthyPatience);
  CHECK(last.state.progress.results.status ==
        (rules.role == JobRole::point ? Results::Status::lost : Results::Status::pending));
}

TEST_CASE_METHOD(Job, "a sweep closes a TPU that stays unhealthy and out of reach", "[table]") {
  rules.role = JobRole::lane;
  WindingUp closing{.is_halted = false};
  const auto outlast_patience = [&] {
    last.state = {{.job = "job", .run = {.id = "setup"}, .tpu = {.id = "1", .has_run = true}}, closing};
    starts()
        .is_silent()
        .sees(Phase::ready, "TIMEOUT")
        .is_silent()
        .sees(Phase::ready, "TIMEOUT", kUnhealthyPatience);
  };
  SECTION("by deleting it") {
    outlast_patience();
    CHECK(sees(Phase::ready, "TIMEOUT").is_silent().calls<call::Remove>());
  }
  SECTION("but not with a point's results on it") {
    closing.unsaved = "results";
    outlast_patience();
    CHECK(calls<call::Halt>());
  }
  SECTION("nor after a stop, which comes to an end") {
    outlast_patience();
    on(event::EndedByHand()).sees(Phase::ready, "TIMEOUT");
    CHECK(is_silent().sees(Phase::ready, "TIMEOUT").leaves(Ended::Tpu::left));
  }
}

TEST_CASE_METHOD(Job, "results are fetched while the end settles, and looked at again after it", "[table]") {
  rules.has_fetch = true;
  rules.settle = 30s;
  runs();
  SECTION("after a last attempt") {
    REQUIRE(std::get<call::Fetch>(on(event::Followed{{Verdict::succeeded}}).last.call).is_early);
    REQUIRE(on(event::Fetched(), 40s).calls<call::Observe>());
    CHECK(last.pause == 0s);
    CHECK(sees(Phase::ready).copies_logs().calls<call::Fetch>());
  }
  SECTION("if the TPU dies before that, a whole early copy stands") {
    const bool is_whole = GENERATE(true, false);
    on(event::Followed{{Verdict::succeeded}}).on(event::Fetched{.missing = is_whole ? "" : "out"}, 40s);
    sees(Phase::ready).copies_logs().is_silent().sees(Phase::dead);
    CHECK(last.state.progress.results.status ==
          (is_whole ? Results::Status::fetched : Results::Status::lost));
  }
  SECTION("not before a retry") {
    rules.retries = 1;
    CHECK(on(event::Followed{{Verdict::failed}}).calls<call::Observe>());
  }
  SECTION("a TPU that dies meanwhile is a preemption all the same") {
    CHECK(on(event::Followed{{Verdict::succeeded}}).is_silent().sees(Phase::dead).calls<call::Remove>());
    CHECK(last.state.progress.results.status == Results::Status::pending);
  }
}

TEST_CASE_METHOD(Job, "a TPU that another job is using is not asked for", "[table]") {
  REQUIRE(on(event::Started{JobTpu{.id = "1", .is_made = true, .has_run = true}}).calls<call::Survey>());
  CHECK_FALSE(last.state.progress.tpu.is_made);
  SECTION("its workers answer") {
    CHECK(on(event::Surveyed{.next_run = "run"}).calls<call::Launch>());
  }
  SECTION("they do not, and it has gone: nobody took it from this job") {
    CHECK(is_silent().sees(Phase::absent).calls<call::Create>());
    CHECK(last.state.progress.restarts.used == 0);
  }
  SECTION("the keeper is killed first") {
    CHECK(starts().sees(Phase::absent).calls<call::Create>());
  }
}

TEST_CASE_METHOD(Job, "only the user can ask for a TPU that someone has deleted", "[table]") {
  const bool is_unasked = GENERATE(true, false);
  SECTION("under a running job") {
    runs();
  }
  SECTION("while it was a request") {
    starts().sees(Phase::absent).on(event::Ordered()).sees(Phase::queued);
  }
  on(event::Started{.is_unasked = is_unasked}).sees(Phase::absent, "", 1min);
  CHECK(calls<call::Create>() == !is_unasked);
  CHECK(has_end(Kind::pod_lost) == is_unasked);
}

TEST_CASE_METHOD(Job, "--detach returns from a job that an earlier keeper started", "[table]") {
  runs().starts().sees(Phase::ready).on(event::Surveyed{.ours = last.state.progress.run});
  CHECK(calls<call::Follow>());
  CHECK(std::ranges::any_of(last.effects,
                            [](const Effect& one) { return std::holds_alternative<effect::LongWait>(one); }));
}

TEST_CASE_METHOD(Job, "--after", "[table]") {
  using enum event::Awaited::State;
  rules.after = "first";
  REQUIRE(starts().calls<call::Await>());
  SECTION("a name that nothing has deletes nothing") {
    CHECK(on(event::Awaited{refused}).has_end(Kind::turned_away));
    CHECK(leaves(Ended::Tpu::none));
  }
  SECTION("a stop of the first ends the second") {
    CHECK(on(event::Awaited{going_on}).on(event::Awaited{stopped}).has_end(Kind::stopped));
    CHECK(leaves(Ended::Tpu::none));
  }
  SECTION("a stop of the second leaves the first one's request alone") {
    CHECK(on(event::Awaited{going_on}).on(event::EndedByHand()).leaves(Ended::Tpu::none));
  }
  SECTION("it waits only once") {
    CHECK(on(event::Awaited{going_on}).on(event::Awaited{ended}).calls<call::Observe>());
    CHECK(starts().calls<call::Observe>());
  }
  SECTION("a run with no keeper has ended with its TPU, and not with our network") {
    CHECK(on(event::Awaited{going_on}).is_silent().sees(Phase::unknown).calls<call::Await>());
    CHECK(is_silent().sees(Phase::dead).last.state.in<Acquiring>() != nullptr);
  }
}

TEST_CASE_METHOD(Job, "asking for a TPU", "[table]") {
  rules.cloud.places = {"a", "b"};
  starts().sees(Phase::absent);
  SECTION("a stockout moves on to the next zone") {
    on(event::Ordered{Refusal{Refusal::Kind::stockout}}).sees(Phase::absent);
    CHECK(std::get<call::Create>(last.call).place == 1);
  }
  SECTION("a stop withdraws the request") {
    CHECK(on(event::Ordered())
              .sees(Phase::queued)
              .on(event::EndedByHand())
              .sees(Phase::queued)
              .calls<call::Remove>());
  }
}

}  // namespace
}  // namespace tpu::table_test
