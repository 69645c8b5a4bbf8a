#include "hosts/stash.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "ir/evaluate.h"
#include "runtime/blocks.h"

namespace opwright {
namespace {

/// What the stashes of one variant hold.
struct StashLayout {
  /// Random, as nothing promises that two tracings of an op put its residuals in one order.
  Fingerprint identity;
  std::vector<Symbol> symbols;
  std::vector<Tensor> residuals;
  /// Where each residual starts, and then where the last one's padding ends.
  Exprs offsets;
};

constexpr auto kAlignment = static_cast<std::int64_t>(runtime::kAlignment);
static_assert(sizeof(Fingerprint) <= kAlignment);

StashLayout make_layout(const ReverseCall& reverse) {
  StashLayout layout{.symbols = reverse.call().program().symbols,
                     .residuals = reverse.mode().residuals(),
                     .offsets = {kAlignment}};
  std::random_device entropy;
  for (int word = 0; word < 4; ++word) layout.identity.absorb(entropy());
  for (const Tensor& residual : layout.residuals) {
    Expr bytes = static_cast<std::int64_t>(bytes_of(residual.dtype));
    for (const Expr& size : residual.shape) bytes = bytes * maximum(size, 0);
    layout.offsets.push_back(layout.offsets.back() + ceil_div(bytes, kAlignment) * kAlignment);
  }
  return layout;
}

const StashLayout& layout_of(const ReverseCall& reverse) {
  return reverse.call().variant().memoise(reverse.key(Purpose::Stash),
                                          [&] { return make_layout(reverse); });
}

/// A layout, for the sizes of one call.
class Contents {
 public:
  Contents(const StashLayout& layout, std::span<const Scalar> symbols) : stamp_(layout.identity) {
    for (const Scalar& symbol : symbols) stamp_.absorb(word_of(symbol));
    ExprMap<Scalar> known = bind_symbols(layout.symbols, symbols);
    for (const Tensor& residual : layout.residuals) {
      std::vector<std::int64_t> shape;
      for (const Expr& size : residual.shape)
        shape.push_back(std::max<std::int64_t>(evaluate(size, known).integer, 0));
      sizes_.push_back(dense_bytes(residual.dtype, shape));
      residuals_.push_back(dense_array({}, residual.dtype, std::move(shape)));
    }
    for (const Expr& offset : layout.offsets) offsets_.push_back(evaluate(offset, known).integer);
    // No residual's own size has overflowed, so an offset that has is less than the one before.
    if (!std::ranges::is_sorted(offsets_))
      throw Error(ErrorKind::Memory, "there is not enough memory for the op's residuals");
  }

  std::int64_t bytes() const { return residuals_.empty() ? 0 : offsets_.back(); }
  StashPlaces places() const { return {stamp_, bytes(), {offsets_.begin(), offsets_.end() - 1}}; }
  bool fit_in(std::int64_t capacity) const { return !residuals_.empty() && bytes() <= capacity; }

  std::vector<Array> residuals_in(std::byte* stash) const {
    std::vector<Array> views = residuals_;
    for (std::size_t i = 0; i < views.size(); ++i) views[i].data = stash + offsets_[i];
    return views;
  }

  /// Writes every byte that no residual covers, as a host may compare or store them.
  void seal(std::byte* stash, std::int64_t capacity) const {
    std::memcpy(stash, &stamp_, sizeof(stamp_));
    std::int64_t written = sizeof(stamp_);
    for (std::size_t i = 0; i < residuals_.size(); ++i) {
      std::fill(stash + written, stash + offsets_[i], std::byte{});
      written = offsets_[i] + sizes_[i];
    }
    std::fill(stash + written, stash + capacity, std::byte{});
  }

  bool are_in(const Array& stash) const {
    return stash.dtype == DType::UInt8 && stash.shape.size() == 1 && stash.strides[0] == 1 &&
           fit_in(stash.shape[0]) && is_aligned(stash.data) &&
           std::memcmp(stash.data, &stamp_, sizeof(stamp_)) == 0;
  }

  /// For every dtype.
  static bool is_aligned(const void* stash) {
    return reinterpret_cast<std::uintptr_t>(stash) % sizeof(double) == 0;
  }

 private:
  Fingerprint stamp_;
  std::vector<Array> residuals_;
  Words sizes_;
  Words offsets_;
};

}  // namespace

StashSize size_of_stash(const ReverseCall& reverse) {
  const StashLayout& layout = layout_of(reverse);
  return {layout.symbols, layout.residuals.empty() ? Expr(0) : layout.offsets.back()};
}

StashPlaces places_in_stash(const ReverseCall& reverse) {
  return Contents(layout_of(reverse), reverse.call().invocation.symbols).places();
}

void run_stashing(const ReverseCall& reverse, std::optional<std::int64_t> bytes,
                  const Allocate& allocate) {
  const DispatchedCall& call = reverse.call();
  const Contents contents(layout_of(reverse), call.invocation.symbols);
  const std::int64_t capacity = std::max<std::int64_t>(bytes.value_or(contents.bytes()), 1);
  const Program& program = call.program();
  std::vector<void*> places;
  for (int i = 0; i < std::ssize(program.results); ++i)
    places.push_back(
        allocate(i, program.tensors[program.results[i]].dtype, call.dispatch->shapes[i]));
  auto* stash = static_cast<std::byte*>(
      allocate(static_cast<int>(places.size()), DType::UInt8, {&capacity, 1}));
  if (!contents.fit_in(capacity) || !Contents::is_aligned(stash)) {
    std::fill_n(stash, capacity, std::byte{});
    call.run([&](int index, DType, auto) { return places.at(index); });
    return;
  }
  const std::vector<Array> residuals = contents.residuals_in(stash);
  reverse.forward([&](int index, DType dtype, std::span<const std::int64_t> shape) {
    if (index < std::ssize(places)) return places[index];
    const Array& residual = residuals.at(index - places.size());
    expect(dtype == residual.dtype && std::ranges::equal(shape, residual.shape),
           "a residual is not as it was planned");
    return residual.data;
  });
  contents.seal(stash, capacity);
}

std::optional<std::vector<Array>> residuals_in(const Array& stash, const ReverseCall& reverse) {
  // Nothing is planned for a stash that is too small for any residual.
  if (dense_bytes(stash.dtype, stash.shape) < kAlignment) return std::nullopt;
  const Contents contents(layout_of(reverse), reverse.call().invocation.symbols);
  if (!contents.are_in(stash)) return std::nullopt;
  return contents.residuals_in(static_cast<std::byte*>(stash.data));
}

}  // namespace opwright
