#include "transfer/upload_needs.h"

#include <fmt/format.h>

#include <boost/beast/core/detail/base64.hpp>
#include <map>
#include <set>

#include "base/shell.h"

namespace tpu {
namespace {

// Beyond these, rsync's ten or so round trips are the smaller cost.
constexpr size_t kMostPatchedFiles = 32;
constexpr std::uint64_t kMostPatchedBytes = std::uint64_t{256} * 1024;

/// What a worker has said about one upload.
struct Comparison {
  std::map<size_t, bool> differing;  ///< By index of the entry: whether its content differs too.
  std::vector<std::pair<std::string, std::string>> links;  ///< The worker's own, and where they lead.
};

std::vector<Comparison> read_comparisons(const std::vector<SurveyedUpload>& uploads,
                                         const std::string& findings) {
  std::vector<Comparison> comparisons(uploads.size());
  // Until it says otherwise, a worker has nothing.
  std::vector<std::optional<Strings>> indexes(uploads.size());
  for (const std::string& line : words(findings, "\n")) {
    const Strings fields = words(line);
    const auto upload = fields.size() >= 2 ? parse_number(fields[1]) : std::nullopt;
    if (!upload || *upload >= uploads.size()) continue;
    if (fields[0] == "link" && fields.size() == 4)
      comparisons[*upload].links.emplace_back(from_hex(fields[2]), from_hex(fields[3]));
    if (fields[0] == "differs") indexes[*upload] = Strings(fields.begin() + 2, fields.end());
  }
  for (size_t upload = 0; upload < uploads.size(); ++upload) {
    const std::vector<Entry>& entries = uploads[upload].entries.all;
    for (size_t i = 0; !indexes[upload] && i < entries.size(); ++i) {
      if (!entries[i].fingerprint.empty()) comparisons[upload].differing[i] = true;
    }
    for (const std::string& word : indexes[upload].value_or(Strings())) {
      if (const auto index = parse_number(cut(word, '~').first); index && *index < entries.size())
        comparisons[upload].differing[*index] = !word.ends_with('~');
    }
  }
  return comparisons;
}

/// Of two uploads to one place the later wins, so it is sent again if the earlier may overwrite it.
void add_overwritten(const std::vector<SurveyedUpload>& uploads, std::vector<Comparison>& comparisons) {
  std::set<fs::path> written;
  for (size_t upload = 0; upload < uploads.size(); ++upload) {
    const auto& [source, entries] = uploads[upload];
    const auto names_of = [&source = source](const Entry& entry) -> std::vector<fs::path> {
      if (source.is_folder) return {fs::path(entry.name).filename()};
      return {source.source.filename(), fs::path(source.destination).filename()};
    };
    for (size_t i = 0; !written.empty() && i < entries.listed; ++i) {
      if (std::ranges::any_of(names_of(entries.all[i]),
                              [&](const fs::path& name) { return written.contains(name); }))
        comparisons[upload].differing[i] = true;
    }
    if (upload + 1 == uploads.size()) break;
    for (const auto& [index, content] : comparisons[upload].differing) {
      for (const fs::path& name : names_of(entries.all[index])) written.insert(name);
    }
  }
}

/// Gives the files below a link of the worker's their own rsync, to where the link leads.
void follow_link(const std::string& folder, const std::string& target, std::vector<Transfer>& transfers) {
  for (size_t i = 0, count = transfers.size(); i < count; ++i) {
    if (!folder.starts_with(transfers[i].local)) continue;
    const std::string prefix = folder.substr(transfers[i].local.size());
    Transfer below{Transfer::Direction::upload, folder, target, {}, transfers[i].by_content};
    std::erase_if(transfers[i].names, [&](const std::string& file) {
      if (file.starts_with(prefix)) below.names.push_back(file.substr(prefix.size()));
      return (file + "/").starts_with(prefix);
    });
    transfers.push_back(below);
  }
}

std::vector<Transfer> transfers_of(const SurveyedUpload& surveyed, const Comparison& comparison) {
  const Upload& upload = surveyed.upload;
  const std::vector<Entry>& entries = surveyed.entries.all;
  if (comparison.differing.empty()) return {};
  if (!upload.is_folder)
    return {
        {Transfer::Direction::upload, upload.source.string(), upload.destination, {}, entries[0].by_content}};
  const std::string root = upload.source.string() + "/";
  std::vector<Transfer> transfers;
  for (const bool by_content : {false, true}) {
    transfers.push_back({Transfer::Direction::upload, root, upload.destination, {}, by_content});
    for (const auto& [index, content] : comparison.differing) {
      if (entries[index].by_content == by_content) transfers.back().names.push_back(entries[index].name);
    }
  }
  for (const auto& [name, target] : comparison.links) follow_link(root + name + "/", target, transfers);
  std::erase_if(transfers, [](const Transfer& transfer) { return transfer.names.empty(); });
  return transfers;
}

std::string to_base64(const std::string& bytes) {
  namespace base64 = boost::beast::detail::base64;
  std::string text(base64::encoded_size(bytes.size()), '\0');
  base64::encode(text.data(), bytes.data(), bytes.size());
  return text;
}

std::string patch_code(const std::vector<SurveyedUpload>& uploads,
                       const std::vector<Comparison>& comparisons) {
  std::string code, checks;
  for (size_t upload = 0; upload < uploads.size(); ++upload) {
    if (comparisons[upload].differing.empty()) continue;
    code += fmt::format("open_upload {} &&\n", upload);
    checks += fmt::format("\nsurvey_upload {}", upload);
    for (const auto& [index, content] : comparisons[upload].differing) {
      checks += fmt::format(" {}", index);
      const Entry& entry = uploads[upload].entries.all[index];
      const std::string bytes = content ? read_or_empty(uploads[upload].upload.path_of(entry.name)) : "";
      if (content && bytes.size() != entry.size) continue;  // It has changed, gone, or cannot be read.
      code += fmt::format("put_file {} {:o} {} {} &&\n", index, entry.mode, entry.time,
                          content ? "'" + to_base64(bytes) + "'" : "");
    }
  }
  return code + "true" + checks + "\n";
}

}  // namespace

Needs needs_from(const std::vector<SurveyedUpload>& uploads, const std::string& findings) {
  std::vector<Comparison> comparisons = read_comparisons(uploads, findings);
  add_overwritten(uploads, comparisons);
  Needs needs{.can_relay = true};
  size_t differing = 0;
  bool only_files = true;
  for (size_t upload = 0; upload < uploads.size(); ++upload) {
    for (Transfer& transfer : transfers_of(uploads[upload], comparisons[upload]))
      needs.transfers.push_back(std::move(transfer));
    needs.can_relay = needs.can_relay && comparisons[upload].links.empty();
    for (const auto& [index, content] : comparisons[upload].differing) {
      const Entry& entry = uploads[upload].entries.all[index];
      ++differing;
      only_files = only_files && entry.is_file();
      if (content && entry.is_file()) needs.changed += {1, entry.size};
    }
  }
  if (only_files && differing <= kMostPatchedFiles && needs.changed.bytes <= kMostPatchedBytes)
    needs.patch = [&uploads, comparisons] { return patch_code(uploads, comparisons); };
  return needs;
}

}  // namespace tpu
