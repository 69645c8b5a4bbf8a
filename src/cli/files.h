#pragma once

#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace opwright::cli {

/// Throws an error that names the file and says why it cannot be read.
std::ifstream open_input(const std::string& path);

/// Files that are written all or not at all. Each is first written beside its place, and they take
/// their places only once all are whole. A stream (a device, a pipe or the standard output) is
/// written to as it is.
class Outputs {
 public:
  /// Throws now, before any work is done, if one cannot be written or two are the same.
  explicit Outputs(const std::vector<std::string>& paths);
  Outputs(const Outputs&) = delete;
  Outputs& operator=(const Outputs&) = delete;
  /// Removes what was not committed.
  ~Outputs();

  void write(std::size_t index, std::initializer_list<std::string_view> parts);
  void commit();

 private:
  struct File {
    /// As the user spelt it.
    std::string name;
    /// With links followed. Empty for a stream.
    std::filesystem::path place;
    std::filesystem::path draft;
  };

  static int open_draft(File& file);

  std::vector<File> files_;
};

}  // namespace opwright::cli
