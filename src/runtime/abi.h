#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "support/dtype.h"
#include "support/interruption.h"

/// All that generated code calls. To it every argument and result is a 64-bit word or a double, and
/// nothing here throws. A function that can fail returns a status, or else a pointer that is null
/// if there is no memory.
namespace opwright::runtime {

struct Spills;

/// Makes the calls of a kernel's `Extern` stages, as `ow_extern`.
class ExternHandler {
 public:
  virtual ~ExternHandler() = default;
  virtual std::int64_t call(std::int64_t stage, void* const* addresses) noexcept = 0;
};

/// The state of one run of a kernel. It frees what the kernel has not released.
class KernelState {
 public:
  KernelState() = default;
  KernelState(const KernelState&) = delete;
  KernelState& operator=(const KernelState&) = delete;
  ~KernelState();

  /// Keeps a block of `ow_allocate` alive after the kernel has released it. Null if it is empty.
  std::shared_ptr<void> share(void* block);

  /// Generated code finds this first. Once the flag is set, it returns `kInterrupted`.
  const StopFlag* stop = &Interruptible::flag();
  /// The details of a failed check, as `ow_report` gave them.
  std::vector<std::int64_t> details;
  /// What `ow_allocate` gave and `ow_release` has not had back.
  std::vector<void*> blocks;
  /// The same for `ow_open_spills` and `ow_settle`.
  std::vector<std::shared_ptr<Spills>> spills;
  /// The blocks that `share` has taken from `blocks`.
  std::vector<std::shared_ptr<void>> shared;
  std::mutex blocks_mutex;
  ExternHandler* handler = nullptr;
  /// For `ow_charge`.
  std::atomic<std::int64_t>* clocks = nullptr;
};

// Statuses. A kernel may also return the index of the check that failed.
constexpr std::int64_t kSucceeded = -1;
constexpr std::int64_t kOutOfMemory = -2;
constexpr std::int64_t kInterrupted = -3;
/// The handler knows why.
constexpr std::int64_t kExternFailed = -4;

/// `words` holds the symbols' values, and then the addresses of the inputs and the results. Returns
/// a status.
using Kernel = std::int64_t (*)(KernelState* call, const std::int64_t* words);

/// Returns a status.
using Task = std::int64_t (*)(const std::int64_t* closure, std::int64_t task, void* scratch);

extern "C" {

/// Uninitialised and 64-byte aligned; not null for 0 bytes. A negative size fails.
void* ow_allocate(KernelState* call, std::int64_t bytes);
void ow_release(KernelState* call, void* block);

/// Appends to the call's details.
void ow_report(KernelState* call, std::int64_t detail);

/// Makes the call of a stage, on the caller's thread. `addresses` are those of its operands, and
/// then of its results.
std::int64_t ow_extern(KernelState* call, std::int64_t stage, void* const* addresses);

/// How many threads an `ow_parallel` from here could have: 1, in a task that shares them.
std::int64_t ow_thread_count();

/// Runs each task of [0, tasks) once, in any order. Each has the use of `scratch_bytes` of
/// uninitialised, 64-byte aligned memory; a negative size fails. One task runs on the caller's
/// thread and wakes no other. If tasks fail, the status is that of one of them.
std::int64_t ow_parallel(Task body, const std::int64_t* closure, std::int64_t tasks,
                         std::int64_t scratch_bytes);

/// c[m, n] = (accumulate ? c : 0) + a[m, k] @ b[k, n], on the caller's thread, for tiles that fit
/// the second-level cache. `dtype` is Float32 or Float64. Strides count elements; one of each
/// operand's two is 1. The rows of `c`, and those of `b` along its unit stride, are padded to a
/// multiple of 64 bytes: the padding holds anything, and that of `c` may be written.
/// The sum over k starts from zero and joins `c` at the end, so that long sums are blocked.
/// `spare` is null, or has room for padded copies of all three, which lets it skip zeros.
void ow_multiply(std::int64_t dtype, std::int64_t m, std::int64_t n, std::int64_t k, const void* a,
                 std::int64_t a_row_stride, std::int64_t a_column_stride, void* b,
                 std::int64_t b_row_stride, std::int64_t b_column_stride, void* c,
                 std::int64_t c_row_stride, std::int64_t accumulate, void* spare);

/// In nanoseconds.
std::int64_t ow_clock();
/// Adds the time since `start` to one of the call's clocks.
void ow_charge(KernelState* call, std::int64_t clock, std::int64_t start);

/// Whether c[m, n] holds a NaN.
std::int64_t ow_any_nan(std::int64_t dtype, std::int64_t m, std::int64_t n, const void* c,
                        std::int64_t c_row_stride);

/// Sets `count` elements, of any dtype, to the low bytes of `bits`; threaded when that pays.
void ow_fill(void* destination, std::int64_t dtype, std::int64_t count, std::int64_t bits);

/// destination[i] (combine)= partials[p * stride + i], for p from 0 to `parts` in order; threaded
/// when that pays. `combine` is 1 for add, 2 for max and 3 for min, which propagate NaN. Float sums
/// are made in float64 and rounded once. Any dtype but the 16-bit floats.
void ow_merge(void* destination, const void* partials, std::int64_t dtype, std::int64_t combine,
              std::int64_t count, std::int64_t parts, std::int64_t stride);

/// A table of float64 sums that stand in for parts of float32 elements. See cpu/loops/spills.h.
Spills* ow_open_spills(KernelState* call);
/// Moves each `base[offsets[i]]`, or without offsets `base[i * stride]`, to the table, and leaves
/// zero, if it is far larger than the term that it was just given. Where a term is zero, the
/// element need not exist.
void ow_spill(Spills* spills, float* base, const std::int64_t* offsets, std::int64_t stride,
              const float* terms, std::int64_t count);
/// Adds to each element what was moved from it, and frees the table.
std::int64_t ow_settle(KernelState* call, Spills* spills);

/// positions[row, k] = where the k-th of keys[row, :length] stands, for k below `count`, in stable
/// order with NaN largest; 0 for k past `length`. Both are row-major, and keys have any dtype.
/// Threaded over rows; it sorts no more than `count` needs.
std::int64_t ow_order(std::int64_t* positions, const void* keys, std::int64_t dtype,
                      std::int64_t rows, std::int64_t length, std::int64_t count,
                      std::int64_t descending);

/// See support/special_functions.h.
double ow_lgamma(double x);
double ow_polygamma(double order, double x);

}  // extern "C"

struct Export {
  std::string_view name;
  void* address;
};

/// The functions above, for a JIT to link against.
std::span<const Export> exports();

}  // namespace opwright::runtime
