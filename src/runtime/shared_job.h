#pragma once

#include <atomic>
#include <cfenv>
#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/bell.h"
#include "runtime/parallel.h"

namespace opwright::runtime {

/// A job dealt out to seats, of which 0 is the caller's. The caller never waits for a helper to
/// arrive: those that are late find their shares stolen, and the door shut. It may then be opened
/// again for another job.
class SharedJob {
 public:
  explicit SharedJob(int most_seats) : shares_(most_seats) {}

  void open(const Job& job, int seats);
  /// Runs the seat's own tasks, and then whatever the others have not started.
  void work(int seat, void* scratch);
  /// Returns when the helpers that are inside have left.
  void shut(bool spin);

  /// A helper may use `seats` and `help` only between an entry and `leave`.
  bool try_enter();
  int seats() const { return seats_; }
  /// Works with the caller's float modes and with this thread's scratch.
  void help(int seat);
  void leave();

 private:
  /// One seat's run of chunks. Its owner takes from the front and thieves from the back, so that a
  /// chunk tends to run on the same core in one job after another.
  class Share {
   public:
    void assign(std::int64_t begin, std::int64_t end);
    std::optional<std::int64_t> claim(bool as_owner);

   private:
    struct alignas(8) Range {
      std::int32_t begin;
      std::int32_t end;
    };

    alignas(kAlignment) std::atomic<Range> range_;
  };

  /// `door_` holds this flag, and the number of helpers that are inside.
  static constexpr std::uint32_t kOpen = 1U << 31;

  std::atomic<std::uint32_t> door_ = 0;
  std::vector<Share> shares_;

  // These change only while the door is shut and no helper is inside.
  Job job_{};
  int seats_ = 0;
  std::int64_t grain_ = 1;
  std::fenv_t float_modes_{};

  Bell all_left_;
};

}  // namespace opwright::runtime
