#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace opwright {

/// Byte strings under digests, in a folder that any number of processes may share.
///
/// Nothing here fails: an entry that is damaged or that another user could have written is absent,
/// and one that cannot be written is dropped. The entries that were used longest ago make room.
class DiskCache {
 public:
  /// What the environment variables OPWRIGHT_CACHE_DIR and OPWRIGHT_CACHE_MB now ask for, if any.
  static std::optional<DiskCache> from_environment();

  DiskCache(const std::filesystem::path& root, std::int64_t capacity);

  /// A key is the result of `digest_of`.
  std::optional<std::string> read(const std::string& key) const;
  void write(const std::string& key, std::string_view contents) const;

 private:
  std::filesystem::path folder_;
  std::int64_t shard_capacity_;
};

}  // namespace opwright
