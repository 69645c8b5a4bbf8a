#include "call/profile.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <numeric>

#include "call/dispatched_call.h"
#include "runtime/abi.h"
#include "runtime/memory.h"
#include "runtime/parallel.h"

namespace opwright {
namespace {

constexpr double kLongEnough = 0.2;
constexpr std::size_t kFewestRuns = 3;
constexpr std::size_t kMostRuns = 101;

double seconds_of(const auto& call) {
  const std::int64_t start = runtime::ow_clock();
  call();
  return 1e-9 * static_cast<double>(runtime::ow_clock() - start);
}

void add_steps(const TimedRun& run, std::vector<StepProfile>& all) {
  const std::vector<const Step*> steps = timed_steps(run.schedule);
  const std::vector<StepWork> work = work_of(run.program, run.schedule, run.symbols);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const double seconds = 1e-9 * static_cast<double>(run.nanoseconds[i]);
    if (!std::holds_alternative<Chunked>(*steps[i])) {
      all.push_back({work[i], seconds});
      continue;
    }
    const auto within = std::span(run.nanoseconds).subspan(i + 1, steps_within(*steps[i]).size());
    const double total = std::accumulate(within.begin(), within.end(), 1.0);
    for (const std::int64_t part : within)
      all.push_back({work[++i], seconds * static_cast<double>(part) / total});
  }
}

/// `call` appends to `runs`. The first is not counted, as it compiles.
PassProfile median_of(std::vector<TimedRun>& runs, const std::function<void()>& call) {
  call();
  std::multimap<double, std::vector<TimedRun>> timed;
  for (double spent = 0;
       timed.size() < kFewestRuns || (spent < kLongEnough && timed.size() < kMostRuns);) {
    runs.clear();
    const double seconds = seconds_of(call);
    timed.emplace(seconds, std::move(runs));
    spent += seconds;
  }
  const auto& [seconds, median] = *std::next(timed.begin(), std::ssize(timed) / 2);
  PassProfile pass{seconds};
  for (const TimedRun& run : median) add_steps(run, pass.steps);
  return pass;
}

Array ones_like(const Array& result) {
  const auto bits_of_one = [](DType dtype) -> std::int64_t {
    if (dtype == DType::Float64) return std::bit_cast<std::int64_t>(1.0);
    if (dtype == DType::Float32) return std::bit_cast<std::int32_t>(1.0F);
    return dtype == DType::Float16 ? 0x3c00 : 0x3f80;
  };
  const std::int64_t bytes = dense_bytes(result.dtype, result.shape);
  Array ones = dense_array(runtime::allocate_shared(bytes), result.dtype, result.shape);
  runtime::ow_fill(ones.data, static_cast<std::int64_t>(result.dtype),
                   bytes / bytes_of(result.dtype), bits_of_one(result.dtype));
  return ones;
}

/// The best rate of several tries, in which each of `tasks` does `amount`.
double best_rate(std::int64_t tasks, double amount, std::int64_t scratch_bytes, const auto& task) {
  double best = 0;
  for (int attempt = 0; attempt < 5; ++attempt) {
    const double seconds = seconds_of([&] {
      if (!runtime::parallel_for(tasks, scratch_bytes, task))
        throw Error(ErrorKind::Memory, "there is not enough memory to measure the machine");
    });
    best = std::max(best, static_cast<double>(tasks) * amount / seconds);
  }
  return best;
}

}  // namespace

std::vector<PassProfile> profile(const Operator& op, const Arguments& arguments,
                                 const std::optional<GradientRequest>& request) {
  // It keeps alive the kernels that the runs refer to.
  const DispatchedCall call(op, arguments, {});
  std::vector<TimedRun> runs;
  const Context context{.profile = &runs};
  if (!request) return {median_of(runs, [&] { op.call(arguments, context); })};
  std::vector<PassProfile> passes = {
      median_of(runs, [&] { op.vjp(arguments, *request, context); })};
  const auto [results, pullback] = op.vjp(arguments, *request, context);
  std::vector<std::optional<Array>> cotangents;
  for (const Array& result : results.arrays)
    cotangents.push_back(is_float(result.dtype) ? std::optional(ones_like(result)) : std::nullopt);
  passes.push_back(median_of(runs, [&] { pullback(cotangents); }));
  return passes;
}

MachineLimits measure_limits() {
  const std::int64_t threads = runtime::usable_threads();
  constexpr std::int64_t kSide = 96;
  constexpr int kRepeats = 32;
  const auto multiply = [](std::int64_t /*task*/, void* scratch) {
    auto* a = static_cast<float*>(scratch);
    std::fill_n(a, kSide * kSide, 1.0F);
    for (int i = 0; i < kRepeats; ++i) {
      runtime::ow_multiply(static_cast<std::int64_t>(DType::Float32), kSide, kSide, kSide, a, kSide,
                           1, a, kSide, 1, a + kSide * kSide, kSide, 0, nullptr);
    }
  };
  constexpr std::int64_t kPiece = std::int64_t{1} << 20;
  constexpr std::int64_t kPieces = 64;
  const std::shared_ptr<void> memory = runtime::allocate_shared(2 * kPieces * kPiece);
  runtime::ow_fill(memory.get(), static_cast<std::int64_t>(DType::UInt8), 2 * kPieces * kPiece, 1);
  const auto copy = [bytes = static_cast<char*>(memory.get())](std::int64_t task,
                                                               void* /*scratch*/) {
    std::memcpy(bytes + (kPieces + task) * kPiece, bytes + task * kPiece, kPiece);
  };
  return {best_rate(8 * threads, 2.0 * kRepeats * kSide * kSide * kSide,
                    2 * kSide * kSide * sizeof(float), multiply),
          best_rate(kPieces, 2.0 * kPiece, 0, copy)};
}

}  // namespace opwright
