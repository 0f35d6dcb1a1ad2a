#include "ssh/locked_key.h"

#include "base/shell.h"

namespace tpu {

LockedKeySearch::LockedKeySearch(Loop& loop, const Route& route, Done done)
    : loop_(loop), done_(std::move(done)) {
  Strings show_config = {"ssh", "-G"};
  append(show_config, route.options);
  append(show_config, {"--", route.destination});
  run_tool(show_config, &LockedKeySearch::on_config);
}

void LockedKeySearch::run_tool(const Strings& argv, void (LockedKeySearch::*then)(const Captured&)) {
  tool_ = std::make_unique<Capture>(loop_, Command{argv},
                                    [this, then](const Captured& answer) { (this->*then)(answer); });
}

void LockedKeySearch::on_config(const Captured& config) {
  for (const std::string& line : split(config.out, '\n')) {
    auto [option, path] = cut(line, ' ');
    if (path.starts_with("~/")) path = (home_folder() / path.substr(2)).string();
    if (option == "identityfile" && is_present(path)) key_files_.push_back(path);
  }
  if (key_files_.empty() || !find_program("ssh-add") || !find_program("ssh-keygen")) return finish({});
  offers_any_agent_key_ = contains(config.out, "identitiesonly no");
  run_tool({"ssh-add", "-l"}, &LockedKeySearch::on_agent);
}

void LockedKeySearch::on_agent(const Captured& agent) {
  if (agent.status == 0 && offers_any_agent_key_) return finish({});
  agent_keys_ = agent.out;
  try_next_key();
}

void LockedKeySearch::try_next_key() {
  if (locked_ == key_files_.size()) {
    return finish(Trouble{"the key has a passphrase and is not in the ssh agent",
                          "run: ssh-add " + quote(key_files_.front()), Trouble::Kind::lasting});
  }
  run_tool({"ssh-keygen", "-y", "-P", "", "-f", key_files_[locked_]}, &LockedKeySearch::on_unlock_attempt);
}

void LockedKeySearch::on_unlock_attempt(const Captured& attempt) {
  if (!contains(attempt.err, "passphrase")) return finish({});
  run_tool({"ssh-keygen", "-l", "-f", key_files_[locked_]}, &LockedKeySearch::on_fingerprint);
}

void LockedKeySearch::on_fingerprint(const Captured& listing) {
  const Strings fields = words(listing.out);
  if (fields.size() > 1 && contains(agent_keys_, fields[1])) return finish({});
  ++locked_;
  try_next_key();
}

void LockedKeySearch::finish(const std::optional<Trouble>& trouble) {
  const Done done = std::move(done_);
  done(trouble);
}

}  // namespace tpu
