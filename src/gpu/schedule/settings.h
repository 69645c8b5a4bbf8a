#pragma once

#include <cstdint>

#include "ir/specialisation.h"

namespace opwright::gpu {

/// All that the back end knows of the device and of the host's wishes.
struct Settings {
  bool is_amd = false;
  /// Whether float32 products may round their operands to tf32.
  bool allows_tf32 = false;
  /// Whether equal calls must give equal bits, which rules out rounding in atomic sums.
  bool is_deterministic = false;
  /// For tests: tiny tensors take the paths of large ones.
  bool has_minute_grains = false;
};

/// The schedule's constants. They are reasoned for a device of about a hundred multiprocessors.
struct Grains {
  /// The threads of a program that holds no product.
  int threads = 128;
  /// The lanes that make a row of a block one memory transaction.
  int least_lanes = 32;
  int product_tile = 64;
  /// Fewer programs than this leave the device partly idle. Those of a product are larger.
  std::int64_t enough_programs = 512;
  std::int64_t enough_product_programs = 192;
  /// Iterations in one program. More are worth spreading, in parts of a quarter as many at least.
  std::int64_t long_work = 1 << 15;
  /// The terms that one float32 total may take, one after another.
  std::int64_t longest_run = 256;
  /// The same for a product, whose terms are added a block at a time.
  std::int64_t deepest_product = 1 << 14;
  /// A scatter's result is large from here on, so that a float64 copy of it costs more than a pass
  /// that counts terms.
  std::int64_t large_scatter = 1 << 18;
  /// The multiplications from which a plain product goes to the host's library.
  std::int64_t library_product = 1 << 27;
  /// The longest row that is sorted in registers.
  std::int64_t longest_ranking = 128;
  /// The same within a scan, where the host cannot sort instead.
  std::int64_t longest_ranking_in_step() const { return 8 * longest_ranking; }

  static constexpr Grains of(const Settings& settings) {
    return settings.has_minute_grains ? Grains{4, 4, 16, 4, 4, 32, 2, 32, 1, 1 << 12, 4} : Grains{};
  }
};

/// What every step of scheduling works on.
struct Context {
  Program& program;
  /// Each answer about the call's sizes is recorded, and together they make its size class.
  Specialisation& sizes;
  Settings settings;
  Grains grains = Grains::of(settings);

  /// False for a condition on anything but symbols.
  bool holds(const Expr& condition) const {
    return sizes.knows(condition) && sizes.decide(condition);
  }
  /// Whether the host can work out a loop's bounds.
  bool is_static(const Loop& loop) const {
    return sizes.knows(loop.begin) && sizes.knows(loop.end);
  }
};

}  // namespace opwright::gpu
