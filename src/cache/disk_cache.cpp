#include "cache/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "cpu/llvm/digest.h"

namespace opwright {
namespace {

constexpr std::uint32_t kDefaultMegabytes = 512;
/// A key's first digit names a shard: a folder with its own part of the capacity. So a write looks
/// through few files to make room.
constexpr std::int64_t kShards = 16;
constexpr std::int64_t kDiskBlock = 4096;

/// An open file or folder, which only this user can have written; or nothing.
class PrivateFile {
 public:
  PrivateFile(int folder, const std::string& name, int flags)
      : descriptor_(openat(folder, name.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK,
                           S_IRUSR | S_IWUSR)) {
    if (descriptor_ < 0) return;
    if (fstat(descriptor_, &status_) != 0 || status_.st_uid != geteuid() ||
        (status_.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
      close(std::exchange(descriptor_, -1));
    }
  }
  PrivateFile(const PrivateFile&) = delete;
  PrivateFile& operator=(const PrivateFile&) = delete;
  ~PrivateFile() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  std::int64_t size() const { return status_.st_size; }

 private:
  int descriptor_;
  struct stat status_{};
};

/// Each step is relative to an open folder, so nothing can be swapped once it has been checked.
PrivateFile open_shard(const std::filesystem::path& path, const std::string& key, bool create) {
  if (create) {
    std::error_code seen_on_opening;
    std::filesystem::create_directories(path.parent_path(), seen_on_opening);
    mkdir(path.c_str(), S_IRWXU);
  }
  const PrivateFile folder(AT_FDCWD, path, O_DIRECTORY);
  const std::string name = key.substr(0, 1);
  if (create) mkdirat(folder.descriptor(), name.c_str(), S_IRWXU);
  return {folder.descriptor(), name, O_DIRECTORY};
}

std::int64_t on_disk(std::int64_t bytes) {
  return (bytes + kDiskBlock - 1) / kDiskBlock * kDiskBlock;
}

/// Removes the oldest files until the rest fit. Those that a killed writer left behind count too.
void shrink(const PrivateFile& shard, std::int64_t capacity) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(
      fdopendir(fcntl(shard.descriptor(), F_DUPFD_CLOEXEC, 0)), closedir);
  if (!listing) return;
  std::vector<std::tuple<time_t, long, std::int64_t, std::string>> files;
  while (const dirent* entry = readdir(listing.get())) {
    struct stat status{};
    if (fstatat(shard.descriptor(), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISREG(status.st_mode)) {
      files.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, on_disk(status.st_size),
                         entry->d_name);
    }
  }
  std::ranges::sort(files, std::greater());
  for (const auto& [seconds, nanoseconds, bytes, name] : files) {
    capacity -= bytes;
    if (capacity < 0) unlinkat(shard.descriptor(), name.c_str(), 0);
  }
}

/// A program with raised privileges takes no code from where its caller says.
std::optional<std::string_view> setting(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? std::nullopt : std::optional<std::string_view>(value);
}

std::filesystem::path chosen_root() {
  if (const auto root = setting("OPWRIGHT_CACHE_DIR")) return *root;
  const std::filesystem::path caches = setting("XDG_CACHE_HOME").value_or("");
  if (caches.is_absolute()) return caches / "opwright";
  const std::filesystem::path home = setting("HOME").value_or("");
  return home.is_absolute() ? home / ".cache" / "opwright" : "";
}

/// A setting that is no whole number is ignored, as is one for the number of threads.
std::int64_t chosen_capacity() {
  const std::string_view text = setting("OPWRIGHT_CACHE_MB").value_or("");
  std::uint32_t megabytes = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), megabytes);
  return std::int64_t{error == std::errc() && end == text.end() ? megabytes : kDefaultMegabytes}
         << 20;
}

}  // namespace

std::optional<DiskCache> DiskCache::from_environment() {
  const std::filesystem::path root = chosen_root();
  const std::int64_t capacity = chosen_capacity();
  if (root.empty() || capacity == 0) return std::nullopt;
  return DiskCache(root, capacity);
}

DiskCache::DiskCache(const std::filesystem::path& root, std::int64_t capacity)
    : folder_(root / fmt::format("kernels-{}", geteuid())), shard_capacity_(capacity / kShards) {}

// A file is a checksum, of the key and the contents, and then the contents.
std::optional<std::string> DiskCache::read(const std::string& key) const {
  const PrivateFile file(open_shard(folder_, key, false).descriptor(), key, O_RDONLY);
  if (!file || std::cmp_less(file.size(), kDigestLength) || file.size() > shard_capacity_)
    return std::nullopt;
  std::string bytes(file.size(), '\0');
  if (::read(file.descriptor(), bytes.data(), bytes.size()) != file.size()) return std::nullopt;
  std::string contents = bytes.substr(kDigestLength);
  if (!bytes.starts_with(digest_of({key, contents}))) return std::nullopt;
  futimens(file.descriptor(), nullptr);
  return contents;
}

void DiskCache::write(const std::string& key, std::string_view contents) const {
  const std::string bytes = digest_of({key, contents}).append(contents);
  const std::int64_t room = shard_capacity_ - on_disk(std::ssize(bytes));
  if (room < 0) return;
  const PrivateFile shard = open_shard(folder_, key, true);
  if (!shard) return;
  shrink(shard, room);

  // Processes in different containers may have the same id.
  const std::string draft = fmt::format(
      "{}.{}.{}", key, getpid(), std::chrono::steady_clock::now().time_since_epoch().count());
  const PrivateFile file(shard.descriptor(), draft, O_WRONLY | O_CREAT | O_EXCL);
  if (!file || ::write(file.descriptor(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      renameat(shard.descriptor(), draft.c_str(), shard.descriptor(), key.c_str()) != 0) {
    unlinkat(shard.descriptor(), draft.c_str(), 0);
  }
}

}  // namespace opwright
