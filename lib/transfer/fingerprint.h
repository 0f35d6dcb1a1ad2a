#pragma once

#include <ctime>

#include "base/files.h"
#include "transfer/uploads.h"

namespace tpu {

/// A file, link or folder of an upload, as it was when we looked.
struct Entry {
  std::string
      name;  ///< Below the upload's source; empty if that is the file itself. An empty folder's ends in "/".
  /// What survey.sh computes too: "fMODE:TIME/SIZE" and, by content, ":CKSUM"; "lTARGET"; "dMODE".
  /// Empty for a name that ends in "/", since the folder has an entry of its own.
  std::string fingerprint;
  unsigned mode = 0;
  std::time_t time = 0;
  std::uintmax_t size = 0;
  bool by_content = true;

  bool is_file() const { return fingerprint.starts_with('f'); }
};

struct Entries {
  std::vector<Entry> all;  ///< The listing's, and then the folders that hold them.
  size_t listed = 0;
};

Entries take_fingerprints(const Upload& upload);

}  // namespace tpu
