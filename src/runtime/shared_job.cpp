#include "runtime/shared_job.h"

#include <algorithm>

#include "runtime/scratch.h"

namespace opwright::runtime {
namespace {

/// Tasks are claimed in at most this many chunks to a seat, so that claiming costs little.
constexpr std::int64_t kChunksPerSeat = 256;

}  // namespace

void SharedJob::Share::assign(std::int64_t begin, std::int64_t end) {
  range_ = Range{static_cast<std::int32_t>(begin), static_cast<std::int32_t>(end)};
}

std::optional<std::int64_t> SharedJob::Share::claim(bool as_owner) {
  for (Range range = range_; range.begin < range.end;) {
    Range rest = range;
    const std::int32_t chunk = as_owner ? rest.begin++ : --rest.end;
    if (range_.compare_exchange_weak(range, rest)) return chunk;
  }
  return std::nullopt;
}

void SharedJob::open(const Job& job, int seats) {
  job_ = job;
  seats_ = seats;
  grain_ = (job.tasks - 1) / (kChunksPerSeat * seats) + 1;
  std::fegetenv(&float_modes_);
  const std::int64_t chunks = (job.tasks - 1) / grain_ + 1;
  for (int seat = 0; seat < seats; ++seat) {
    shares_[seat].assign(chunks * seat / seats, chunks * (seat + 1) / seats);
  }
  door_ = kOpen;
}

void SharedJob::work(int seat, void* scratch) {
  // A job within a task stays on its thread, as the others are taken.
  const BorrowedThreads alone({});
  for (int step = 0; step < seats_; ++step) {
    Share& share = shares_[(seat + step) % seats_];
    while (const auto chunk = share.claim(step == 0)) {
      const std::int64_t begin = *chunk * grain_;
      job_.run(job_.context, begin, begin + std::min(grain_, job_.tasks - begin), scratch);
    }
  }
}

void SharedJob::shut(bool spin) {
  if (door_.fetch_and(~kOpen) != kOpen) all_left_.wait(spin);
}

bool SharedJob::try_enter() {
  for (std::uint32_t door = door_; (door & kOpen) != 0;) {
    if (door_.compare_exchange_weak(door, door + 1)) return true;
  }
  return false;
}

void SharedJob::help(int seat) {
  const Scratch scratch(job_.scratch_bytes);
  if (scratch.get() == nullptr) return;
  // Hosts flush subnormals on some threads; a result must not depend on who ran a task.
  std::fenv_t own_modes;
  std::fegetenv(&own_modes);
  std::fesetenv(&float_modes_);
  work(seat, scratch.get());
  std::fesetenv(&own_modes);
}

void SharedJob::leave() {
  const bool last_out_of_a_shut_door = door_.fetch_sub(1) == 1;
  if (last_out_of_a_shut_door) all_left_.ring();
}

}  // namespace opwright::runtime
