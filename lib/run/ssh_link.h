#pragma once

#include <deque>

#include "process/capture.h"
#include "run/link.h"
#include "run/task.h"
#include "ssh/masters.h"
#include "ssh/session.h"

namespace tpu {

/// The real Link: sessions and rsync over a route's masters.
class SshLink : public Link, private Session::Listener {
 public:
  SshLink(Loop& loop, Masters& masters, Pacer& rsyncs, const Route& route, const Task& task)
      : loop_(loop), masters_(masters), rsyncs_(rsyncs), route_(route), task_(task) {}

  void connect(Duration limit, Link::Listener& listener) override;
  void send(std::string_view bytes) override;
  void check_health() override;
  void set_paused(bool paused) override { session_->set_paused(paused); }
  void transfer(const std::string& findings) override;
  void close() override;

 private:
  void on_session_output(Channel channel, std::string_view bytes) override;
  void on_session_end(Session::End end) override;

  bool open_session();
  void open_lane();
  void start_rsync();
  void on_rsync_done(const Captured& rsync);
  void drop(const Trouble& trouble);

  Loop& loop_;
  Masters& masters_;
  Pacer& rsyncs_;
  const Route& route_;
  const Task& task_;
  Link::Listener* listener_ = nullptr;
  Duration limit_{};
  int lane_ = 0;
  int first_lane_ = 0;
  Loop::Pending pending_;
  std::unique_ptr<Session> session_;
  std::unique_ptr<Capture> rsync_;
  std::deque<Transfer> transfers_;  ///< Those still to do.
  TransferProgress progress_;
};

}  // namespace tpu
