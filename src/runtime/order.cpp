#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <numeric>
#include <utility>

#include "runtime/abi.h"
#include "runtime/parallel.h"

namespace opwright::runtime {
namespace {

constexpr std::int64_t kKeysPerTask = 8192;
/// From this length a radix sort beats comparisons, for each byte of the key.
constexpr std::int64_t kRadixLengthPerByte = 14;
/// Keys are tested against the worst candidate this many at a time, which vectorises.
constexpr std::int64_t kScreen = 32;

/// How many elements a pass takes between two polls of the flag that stops a call.
constexpr std::int64_t kPollInterval = 1 << 16;

/// Calls `body(i)` for each i of [0, count), or for fewer once the call is stopped.
template <typename Body>
void for_each_index(std::int64_t count, const StopFlag& stop, const Body& body) {
  for (std::int64_t begin = 0; begin < count && !stop; begin += kPollInterval) {
    const std::int64_t end = std::min(begin + kPollInterval, count);
    for (std::int64_t i = begin; i < end; ++i) body(i);
  }
}

/// A codec maps an element's bits to an unsigned key that has the element's order.
template <typename Unsigned>
struct UnsignedCodec {
  using Key = Unsigned;
  static Key encode(Key bits) { return bits; }
};

template <typename Key>
constexpr Key kSignBit = Key{1} << (8 * sizeof(Key) - 1);

template <typename Unsigned>
struct SignedCodec {
  using Key = Unsigned;
  static Key encode(Key bits) { return bits ^ kSignBit<Key>; }
};

/// The two zeros get one key, and so do all NaNs.
template <typename Unsigned, Unsigned Infinity>
struct FloatCodec {
  using Key = Unsigned;
  static Key encode(Key bits) {
    const Key magnitude = bits & static_cast<Key>(~kSignBit<Key>);
    const Key key = bits == magnitude ? kSignBit<Key> + magnitude : kSignBit<Key> - magnitude;
    return magnitude > Infinity ? std::numeric_limits<Key>::max() : key;
  }
};

template <typename Key>
struct Entry {
  Key key;
  std::int64_t position;

  /// No two entries tie, so any sort by this is stable.
  bool operator<(const Entry& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

/// Least significant byte first, which is stable. Returns whichever array holds the result.
template <typename Key>
Entry<Key>* radix_sort(Entry<Key>* entries, Entry<Key>* spare, std::int64_t length,
                       const StopFlag& stop) {
  std::array<std::array<std::int64_t, 256>, sizeof(Key)> counts{};
  const auto digit = [](Key key, std::size_t place) { return (key >> 8 * place) & 0xff; };
  for_each_index(length, stop, [&](std::int64_t i) {
#pragma GCC unroll 8
    for (std::size_t place = 0; place < sizeof(Key); ++place) {
      ++counts[place][digit(entries[i].key, place)];
    }
  });
  for (std::size_t place = 0; place < sizeof(Key) && !stop; ++place) {
    auto& next = counts[place];
    if (next[digit(entries[0].key, place)] == length) continue;
    std::exclusive_scan(next.begin(), next.end(), next.begin(), std::int64_t{0});
    for_each_index(length, stop, [=, &next](std::int64_t i) {
      spare[next[digit(entries[i].key, place)]++] = entries[i];
    });
    std::swap(entries, spare);
  }
  return entries;
}

/// `spare` holds `length` entries.
template <typename Key>
const Entry<Key>* sort_entries(Entry<Key>* entries, Entry<Key>* spare, std::int64_t length,
                               const StopFlag& stop) {
  if (length >= kRadixLengthPerByte * std::int64_t{sizeof(Key)}) {
    return radix_sort(entries, spare, length, stop);
  }
  // Counting the entries that precede each one has no branch to mispredict.
  for (std::int64_t i = 0; i < length; ++i) {
    const Key key = entries[i].key;
    std::int64_t rank = 0;
    for (std::int64_t j = 0; j < i; ++j) rank += entries[j].key <= key;
    for (std::int64_t j = i + 1; j < length; ++j) rank += entries[j].key < key;
    spare[rank] = entries[i];
  }
  return spare;
}

/// Splits at medians until the parts are short, since `std::sort` cannot be stopped.
template <typename Key>
void sort_in_place(Entry<Key>* entries, std::int64_t length, const StopFlag& stop) {
  if (stop) return;
  if (length <= kPollInterval) return std::sort(entries, entries + length);
  const std::int64_t half = length / 2;
  std::nth_element(entries, entries + half, entries + length);
  sort_in_place(entries, half, stop);
  sort_in_place(entries + half, length - half, stop);
}

/// Leaves the `count` first entries in order, in time linear in `length` whatever the input.
/// Candidates gather in `entries`; when there are `capacity`, the best `count` stay, and the worst
/// of those is the threshold for the rest.
template <typename Key, typename KeyAt>
void select_entries(Entry<Key>* entries, std::int64_t capacity, const KeyAt& key_at,
                    std::int64_t length, std::int64_t count, const StopFlag& stop) {
  std::int64_t held = capacity;
  const auto cull = [&] {
    std::nth_element(entries, entries + count - 1, entries + held);
    held = count;
    return entries[count - 1].key;
  };
  for_each_index(capacity, stop, [&](std::int64_t i) { entries[i] = {key_at(i), i}; });
  if (stop) return;
  Key threshold = cull();
  for (std::int64_t begin = capacity; begin < length; begin += kScreen) {
    if (begin + kScreen <= length) {
      Key passed = 0;
      for (std::int64_t i = 0; i < kScreen; ++i) passed |= key_at(begin + i) < threshold;
      if (passed == 0) continue;
    }
    if (stop) return;
    for (std::int64_t i = begin; i < std::min(begin + kScreen, length); ++i) {
      entries[held] = {key_at(i), i};
      held += entries[held].key < threshold;
      if (held == capacity) threshold = cull();
    }
  }
  cull();
  sort_in_place(entries, count, stop);
}

struct Order {
  std::int64_t* positions;
  const void* keys;
  std::int64_t rows, length, count;
  bool descending;
  const StopFlag* stop = &Interruptible::flag();

  /// How many candidates a selection keeps at most.
  std::int64_t capacity() const { return 2 * count + 8; }
  bool selects() const { return count < length && capacity() <= length / 8; }
  std::int64_t entries() const { return selects() ? capacity() : 2 * length; }
};

template <typename Codec>
void order_row(const Order& order, std::int64_t row, Entry<typename Codec::Key>* entries) {
  using Key = Codec::Key;
  const char* keys = static_cast<const char*>(order.keys) + row * order.length * sizeof(Key);
  const Key flip = order.descending ? std::numeric_limits<Key>::max() : 0;
  const auto key_at = [=](std::int64_t i) -> Key {
    Key bits;
    std::memcpy(&bits, keys + i * sizeof bits, sizeof bits);
    return Codec::encode(bits) ^ flip;
  };
  const StopFlag& stop = *order.stop;
  const Entry<Key>* sorted = entries;
  if (order.selects()) {
    select_entries(entries, order.capacity(), key_at, order.length, order.count, stop);
  } else {
    for_each_index(order.length, stop, [=](std::int64_t i) { entries[i] = {key_at(i), i}; });
    if (stop) return;
    sorted = sort_entries(entries, entries + order.length, order.length, stop);
  }
  std::int64_t* positions = order.positions + row * order.count;
  for_each_index(order.count, stop, [=, length = order.length](std::int64_t k) {
    positions[k] = k < length ? sorted[k].position : 0;
  });
}

template <typename Codec>
std::int64_t order_rows(const Order& order) {
  using Item = Entry<typename Codec::Key>;
  std::int64_t scratch_bytes = 0;
  if (__builtin_mul_overflow(order.entries(), sizeof(Item), &scratch_bytes)) return kOutOfMemory;
  const std::int64_t grain = kKeysPerTask / std::max(order.length, order.count) + 1;
  const std::int64_t tasks = (order.rows - 1) / grain + 1;
  const auto run = [&](std::int64_t task, void* scratch) {
    for (std::int64_t row = task * grain; row < std::min((task + 1) * grain, order.rows); ++row) {
      order_row<Codec>(order, row, static_cast<Item*>(scratch));
    }
  };
  if (!parallel_for(tasks, scratch_bytes, run)) return kOutOfMemory;
  return *order.stop ? kInterrupted : kSucceeded;
}

}  // namespace

std::int64_t ow_order(std::int64_t* positions, const void* keys, std::int64_t dtype,
                      std::int64_t rows, std::int64_t length, std::int64_t count,
                      std::int64_t descending) {
  if (rows <= 0 || count <= 0) return kSucceeded;
  const Order order{positions, keys, rows, length, count, descending != 0};
  switch (static_cast<DType>(dtype)) {
    case DType::Bool:
    case DType::UInt8: return order_rows<UnsignedCodec<std::uint8_t>>(order);
    case DType::UInt16: return order_rows<UnsignedCodec<std::uint16_t>>(order);
    case DType::UInt32: return order_rows<UnsignedCodec<std::uint32_t>>(order);
    case DType::Int8: return order_rows<SignedCodec<std::uint8_t>>(order);
    case DType::Int16: return order_rows<SignedCodec<std::uint16_t>>(order);
    case DType::Int32: return order_rows<SignedCodec<std::uint32_t>>(order);
    case DType::UInt64:
    case DType::Int64: return order_rows<SignedCodec<std::uint64_t>>(order);
    case DType::Float16: return order_rows<FloatCodec<std::uint16_t, 0x7c00>>(order);
    case DType::BFloat16: return order_rows<FloatCodec<std::uint16_t, 0x7f80>>(order);
    case DType::Float32: return order_rows<FloatCodec<std::uint32_t, 0x7f800000>>(order);
    case DType::Float64: return order_rows<FloatCodec<std::uint64_t, 0x7ff0000000000000>>(order);
  }
  __builtin_unreachable();
}

}  // namespace opwright::runtime
