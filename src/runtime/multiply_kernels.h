#pragma once

#include <cstdint>
#include <utility>

#include "runtime/multiply.h"

namespace opwright::runtime {

/// Matrix routines, written once for every vector unit. `Unit` gives `kBytes` to a vector,
/// `kRegisters`, and `multiply_add` on vectors.
///
/// Each unit's file is compiled with its own instructions enabled, and the linker keeps any one
/// copy of an inline function. So this calls none from outside, std::min and std::array included,
/// and `Unit` must be local to its file.
// NOLINTBEGIN(modernize-avoid-c-arrays)
template <typename Unit, typename T>
class Blocked {
 public:
  /// Every element is one chain of multiply-adds for each `kDepth` steps of k, whichever block
  /// computes it, so its bits do not depend on its place.
  static void multiply(const Product<T>& product) {
    std::int64_t done = 0;
    do {
      Product<T> part = product;
      part.k = least(product.k - done, kDepth);
      part.a += done * product.a_column_stride;
      part.b += done * product.b_row_stride;
      part.accumulate = product.accumulate || done > 0;
      if (part.m <= kFewRows && part.b_column_stride == 1 && part.n > kPanelVectors * kLanes) {
        multiply_streaming(part);
      } else {
        multiply_panels(part);
      }
      done += part.k;
    } while (done < product.k);
  }

  static bool any_nan(std::int64_t m, std::int64_t n, const T* c, std::int64_t row_stride) {
    Mask lanes{};
    bool found = false;
    for (std::int64_t i = 0; i < m; ++i, c += row_stride) {
      std::int64_t j = 0;
      // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
      for (; j + kLanes <= n; j += kLanes) lanes |= load(c + j) != load(c + j);
      for (; j < n; ++j) found |= __builtin_isnan(c[j]);
    }
    return found || any(lanes);
  }

  static bool are_finite(const Lines<T>& lines) {
    Mask lanes{};
    bool found = false;
    for (std::int64_t i = 0; i < lines.count; ++i) {
      const T* line = lines.data + i * lines.stride;
      std::int64_t j = 0;
      for (; j + kLanes <= lines.length; j += kLanes) lanes |= load(line + j) * 0 != 0;
      for (; j < lines.length; ++j) found |= !__builtin_isfinite(line[j]);
    }
    return !found && !any(lanes);
  }

  static std::int64_t find_nonzero(const Lines<T>& lines, std::int32_t* found) {
    std::int64_t count = 0;
    for (std::int32_t i = 0; i < lines.count; ++i) {
      const T* line = lines.data + i * lines.stride;
      found[count] = i;
      count += line[0] != 0 || any_nonzero(line, lines.length);
    }
    return count;
  }

  static std::int64_t used_length(const Lines<T>& lines) {
    constexpr std::int64_t kStep = 2 * kLanes;
    std::int64_t used = 0;
    for (std::int64_t i = lines.count; i-- > 0 && used < lines.length;) {
      const T* line = lines.data + i * lines.stride;
      if (!any_nonzero(line + used, lines.length - used)) continue;
      std::int64_t end = lines.length;
      while (end - kStep > used && !any_nonzero(line + end - kStep, kStep)) end -= kStep;
      used = end;
    }
    return used;
  }

 private:
  using Vector [[gnu::vector_size(Unit::kBytes)]] = T;
  using Mask = decltype(Vector{} != Vector{});

  static constexpr int kLanes = Unit::kBytes / sizeof(T);
  static constexpr int kAccumulators = Unit::kRegisters * 3 / 4;
  /// The vectors across a panel of b, and the most rows that the panel has.
  static constexpr int kPanelVectors = Unit::kRegisters / 8;
  static constexpr std::int64_t kDepth = 256;
  /// With fewer rows of a, a copy of a panel costs more than its contiguity saves.
  static constexpr std::int64_t kRowsWorthPacking = 48;
  /// With no more rows of a, the time goes to reading b. So b is read along its rows, this many
  /// vectors of each, and the sums wait in memory.
  static constexpr int kFewRows = 3;
  static constexpr std::int64_t kStreamedVectors = 128;

  static constexpr std::int64_t least(std::int64_t x, std::int64_t y) { return x < y ? x : y; }

  static Vector load(const T* address) {
    Vector value;
    __builtin_memcpy(&value, address, sizeof value);
    return value;
  }

  static void store(T* address, Vector value) { __builtin_memcpy(address, &value, sizeof value); }

  static bool any(Mask lanes) {
    std::uint64_t words[sizeof lanes / 8];
    __builtin_memcpy(words, &lanes, sizeof lanes);
    std::uint64_t all = 0;
    for (const std::uint64_t word : words) all |= word;
    return all != 0;
  }

  static bool any_nonzero(const T* line, std::int64_t length) {
    Mask lanes{};
    bool found = false;
    std::int64_t j = 0;
    for (; j + kLanes <= length; j += kLanes) lanes |= load(line + j) != 0;
    for (; j < length; ++j) found |= line[j] != 0;
    return found || any(lanes);
  }

  /// Subtracting +0 changes no value, not even -0, so compilers emit the broadcast alone.
  static Vector broadcast(T value) { return value - Vector{}; }

  /// Stops the optimiser from giving each address derived from `value` a register of its own.
  template <typename Word>
  static void pin(Word& value) {
    asm("" : "+r"(value));
  }

  /// The first `Rows` rows and `Vectors` vectors of the product, summed in registers.
  template <int Rows, int Vectors, bool AdjacentRows>
  static void multiply_block(const Product<T>& p, const T* a, T* c) {
    // Three rows share a pointer, since an address may add a stride once or twice for free.
    constexpr int kGroup = AdjacentRows ? Rows : 3;
    constexpr int kPointers = (Rows + kGroup - 1) / kGroup;
    std::int64_t row_bytes = (AdjacentRows ? 1 : p.a_row_stride) * std::int64_t{sizeof(T)};
    const std::int64_t step_bytes =
        (AdjacentRows ? p.a_column_stride : 1) * std::int64_t{sizeof(T)};
    const char* rows[kPointers];
#pragma GCC unroll 8
    for (int g = 0; g < kPointers; ++g) {
      rows[g] = reinterpret_cast<const char*>(a) + g * kGroup * row_bytes;
    }
    Vector sums[Rows * Vectors];
#pragma GCC unroll 32
    for (Vector& sum : sums) sum = Vector{};

    const T* b = p.b;
    for (std::int64_t left = p.k; left > 0; --left, b += p.b_row_stride) {
      Vector across[Vectors];
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) across[v] = load(b + v * kLanes);
      if constexpr (!AdjacentRows) pin(row_bytes);
#pragma GCC unroll 32
      for (int r = 0; r < Rows; ++r) {
        const char* address = rows[r / kGroup] + r % kGroup * row_bytes;
        const Vector down = broadcast(*reinterpret_cast<const T*>(address));
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
          sums[r * Vectors + v] = Unit::multiply_add(down, across[v], sums[r * Vectors + v]);
        }
      }
#pragma GCC unroll 8
      for (const char*& row : rows) pin(row += step_bytes);
    }

    const std::int64_t c_row_stride = p.c_row_stride;
    const bool accumulate = p.accumulate;
#pragma GCC unroll 32
    for (int i = 0; i < Rows * Vectors; ++i) {
      T* address = c + i / Vectors * c_row_stride + i % Vectors * kLanes;
      store(address, accumulate ? load(address) + sums[i] : sums[i]);
    }
  }

  /// All rows of one panel: whole blocks, and then one block of just the rows that are left.
  template <int Vectors, bool AdjacentRows, int... Index>
  static void multiply_rows(const Product<T>& p, std::integer_sequence<int, Index...>) {
    using Block = void (*)(const Product<T>&, const T*, T*);
    static constexpr Block kBlocks[] = {multiply_block<Index + 1, Vectors, AdjacentRows>...};
    constexpr std::int64_t kRows = sizeof...(Index);
    for (std::int64_t i = 0; i < p.m; i += kRows) {
      kBlocks[least(p.m - i, kRows) - 1](p, p.a + i * p.a_row_stride, p.c + i * p.c_row_stride);
    }
  }

  /// A narrower panel has blocks of more rows, to keep enough sums in flight.
  template <int Vectors = kPanelVectors>
  static void multiply_panel(const Product<T>& p, std::int64_t vectors) {
    if constexpr (Vectors > 1) {
      if (vectors < Vectors) return multiply_panel<Vectors - 1>(p, vectors);
    }
    constexpr std::make_integer_sequence<int, least(kAccumulators / Vectors, 12)> kRows;
    if (p.a_column_stride == 1) {
      multiply_rows<Vectors, false>(p, kRows);
    } else {
      multiply_rows<Vectors, true>(p, kRows);
    }
  }

  /// Adds the terms of `Steps` rows of b, from `first` on.
  template <int Steps>
  static void add_steps(const Product<T>& p, std::int64_t first, std::int64_t vectors,
                        Vector* sums) {
    const T* b = p.b + first * p.b_row_stride;
    for (std::int64_t i = 0; i < p.m; ++i, sums += vectors) {
      Vector down[Steps];
#pragma GCC unroll 8
      for (int s = 0; s < Steps; ++s)
        down[s] = broadcast(p.a[i * p.a_row_stride + (first + s) * p.a_column_stride]);
      for (std::int64_t v = 0; v < vectors; ++v) {
        Vector sum = sums[v];
#pragma GCC unroll 8
        for (int s = 0; s < Steps; ++s)
          sum = Unit::multiply_add(down[s], load(b + s * p.b_row_stride + v * kLanes), sum);
        sums[v] = sum;
      }
    }
  }

  static void multiply_streaming(const Product<T>& p) {
    Vector sums[kFewRows * kStreamedVectors];
    constexpr std::int64_t kColumns = kStreamedVectors * kLanes;
    for (std::int64_t done = 0; done < p.n; done += kColumns) {
      const std::int64_t vectors = (least(p.n - done, kColumns) + kLanes - 1) / kLanes;
      Product<T> strip = p;
      strip.b += done;
      for (std::int64_t i = 0; i < p.m * vectors; ++i) sums[i] = Vector{};
      std::int64_t step = 0;
      for (; step + 4 <= p.k; step += 4) add_steps<4>(strip, step, vectors, sums);
      for (; step < p.k; ++step) add_steps<1>(strip, step, vectors, sums);
      for (std::int64_t i = 0; i < p.m; ++i) {
        for (std::int64_t v = 0; v < vectors; ++v) {
          T* address = p.c + i * p.c_row_stride + done + v * kLanes;
          const Vector sum = sums[i * vectors + v];
          store(address, p.accumulate ? load(address) + sum : sum);
        }
      }
    }
  }

  /// Alternate lanes from the lower (0) or upper (1) halves of `x` and `y`.
  template <int Half, int... Lane>
  static Vector interleave(Vector x, Vector y, std::integer_sequence<int, Lane...>) {
    return __builtin_shufflevector(x, y, (Half * kLanes / 2 + Lane / 2 + Lane % 2 * kLanes)...);
  }

  /// Each round rotates the bits of (row, lane) by one, so log2(kLanes) rounds swap the two.
  [[gnu::always_inline]] static void transpose(Vector (&square)[kLanes]) {
    constexpr std::make_integer_sequence<int, kLanes> kAllLanes;
#pragma GCC unroll 4
    for (int round = 0; round < __builtin_ctz(kLanes); ++round) {
      Vector next[kLanes];
#pragma GCC unroll 8
      for (int i = 0; i < kLanes / 2; ++i) {
        next[2 * i] = interleave<0>(square[i], square[i + kLanes / 2], kAllLanes);
        next[2 * i + 1] = interleave<1>(square[i], square[i + kLanes / 2], kAllLanes);
      }
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) square[i] = next[i];
    }
  }

  static void pack_transposed(const Product<T>& p, std::int64_t vectors, Vector* packed) {
    for (std::int64_t v = 0; v < vectors; ++v) {
      const std::int64_t last = p.n - 1 - v * kLanes;
      const T* columns = p.b + v * kLanes * p.b_column_stride;
      for (std::int64_t row = 0; row < p.k; row += kLanes) {
        Vector square[kLanes];
#pragma GCC unroll 16
        for (int j = 0; j < kLanes; ++j) {
          square[j] = load(columns + least(j, last) * p.b_column_stride + row);
        }
        transpose(square);
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) packed[(row + i) * vectors + v] = square[i];
      }
    }
  }

  static void pack(const Product<T>& p, std::int64_t vectors, Vector* packed) {
    for (std::int64_t row = 0; row < p.k; ++row) {
      const T* source = p.b + row * p.b_row_stride;
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) {
        if (v < vectors) *packed++ = load(source + v * kLanes);
      }
    }
  }

  static void multiply_panels(const Product<T>& product) {
    Vector packed[kDepth * kPanelVectors];
    for (std::int64_t done = 0; done < product.n;) {
      // The last two panels share what is left, since a lone vector is the least efficient.
      const std::int64_t left = (product.n - done + kLanes - 1) / kLanes;
      const std::int64_t vectors =
          left == kPanelVectors + 1 ? (left + 1) / 2 : least(left, kPanelVectors);
      Product<T> panel = product;
      panel.n -= done;
      panel.b += done * product.b_column_stride;
      panel.c += done;
      const bool transposed =
          panel.b_column_stride != 1 || (panel.b_row_stride == 1 && product.n == 1);
      if (transposed || (panel.m >= kRowsWorthPacking && panel.b_row_stride > vectors * kLanes)) {
        (transposed ? pack_transposed : pack)(panel, vectors, packed);
        panel.b = reinterpret_cast<const T*>(packed);
        panel.b_row_stride = vectors * kLanes;
      }
      multiply_panel(panel, vectors);
      done += vectors * kLanes;
    }
  }
};
// NOLINTEND(modernize-avoid-c-arrays)

template <typename Routines, typename T>
constexpr MatrixKernels<T> kRoutinesOf = {Routines::multiply, Routines::any_nan,
                                          Routines::are_finite, Routines::find_nonzero,
                                          Routines::used_length};

template <typename Unit>
constexpr UnitKernels kKernelsOf = {kRoutinesOf<Blocked<Unit, float>, float>,
                                    kRoutinesOf<Blocked<Unit, double>, double>};

}  // namespace opwright::runtime
