#include "cli/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "support/error.h"

namespace opwright::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot(std::string_view verb, std::string_view name, int error) {
  throw Error(ErrorKind::Value,
              fmt::format("cannot {} {}: {}", verb, name, std::generic_category().message(error)));
}

bool is_standard_output(const struct stat& file) {
  struct stat output{};
  return ::fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == file.st_dev &&
         output.st_ino == file.st_ino;
}

/// The file that writing to `name` would make or replace. Empty for a stream.
fs::path place_of(const std::string& name) {
  struct stat status{};
  if (::stat(name.c_str(), &status) == 0) {
    if (S_ISDIR(status.st_mode)) cannot("write", name, EISDIR);
    if (::access(name.c_str(), W_OK) != 0) cannot("write", name, errno);
    if (!S_ISREG(status.st_mode) || is_standard_output(status)) return {};
  } else if (errno != ENOENT || !fs::path(name).has_filename()) {
    cannot("write", name, errno);
  }
  // `stat` has ruled out a cycle. The last link may name a file that is yet to be made.
  fs::path place = fs::absolute(name);
  while (fs::is_symlink(place)) place = place.parent_path() / fs::read_symlink(place);
  if (::access(place.parent_path().c_str(), W_OK | X_OK) != 0) cannot("write", name, errno);
  return fs::canonical(place.parent_path()) / place.filename();
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

}  // namespace

std::ifstream open_input(const std::string& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) cannot("read", path, EISDIR);
  std::ifstream stream(path, std::ios::binary);
  if (!stream) cannot("read", path, errno);
  return stream;
}

Outputs::Outputs(const std::vector<std::string>& paths) {
  for (const std::string& name : paths) {
    const fs::path place = place_of(name);
    if (!place.empty() && contains(files_, place, &File::place)) {
      throw Error(ErrorKind::Value, fmt::format("{} is named for two outputs", name));
    }
    files_.push_back({name, place});
  }
}

Outputs::~Outputs() {
  for (const File& file : files_) {
    if (!file.draft.empty()) ::unlink(file.draft.c_str());
  }
}

int Outputs::open_draft(File& file) {
  struct stat old{};
  const bool replaces = ::stat(file.place.c_str(), &old) == 0;
  const mode_t mode = replaces ? old.st_mode & 0777 : 0666;
  for (int attempt = 0;; ++attempt) {
    const fs::path draft =
        file.place.parent_path() / fmt::format(".opwright-{}-{}", ::getpid(), attempt);
    const int descriptor = ::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor < 0 && errno == EEXIST) continue;
    if (descriptor >= 0) file.draft = draft;
    // The umask applies to a new file, and not to one that is replaced.
    if (descriptor >= 0 && replaces) ::fchmod(descriptor, mode);
    return descriptor;
  }
}

void Outputs::write(std::size_t index, std::initializer_list<std::string_view> parts) {
  File& file = files_.at(index);
  const bool is_stream = file.place.empty();
  const int descriptor =
      is_stream ? ::open(file.name.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC) : open_draft(file);
  if (descriptor < 0) cannot("write", file.name, errno);
  const bool is_written =
      std::ranges::all_of(parts, [&](auto part) { return write_all(descriptor, part); }) &&
      (is_stream || ::fsync(descriptor) == 0);
  const int error = errno;
  const bool is_closed = ::close(descriptor) == 0;
  if (!is_written || !is_closed) cannot("write", file.name, is_written ? errno : error);
}

void Outputs::commit() {
  for (File& file : files_) {
    if (file.draft.empty()) continue;
    if (::rename(file.draft.c_str(), file.place.c_str()) != 0) cannot("write", file.name, errno);
    file.draft.clear();
  }
}

}  // namespace opwright::cli
