#include <algorithm>
#include <cstdlib>

#include "analysis/access.h"
#include "portable/indexing.h"
#include "portable/nest.h"

namespace opwright::portable {
namespace {

/// Beyond these, a slice's padding could be too large to hold, and its arithmetic might wrap.
constexpr std::int64_t kLongestStep = 1 << 16;
constexpr std::int64_t kFarthestOffset = std::int64_t{1} << 40;

bool exceeds(const Expr& e, std::int64_t limit) {
  const std::int64_t value = as_integer(e).value_or(0);
  return value > limit || value < -limit;
}

/// The lowest position that a stride names, and the distance to just past the highest.
std::pair<Expr, Expr> reach_of(const Stride& stride) {
  const Expr distance = (stride.count - 1) * std::abs(stride.step);
  return {stride.step < 0 ? stride.offset - distance : stride.offset, maximum(distance + 1, 0)};
}

/// Beside an indexed axis, drops each stride that would cost a slice or a transposition of all
/// rows.
void keep_whole_axes(std::vector<std::optional<Stride>>& strides, const Exprs& shape, bool is_xla) {
  const auto is_indexed = [](const std::optional<Stride>& stride) { return !stride; };
  if (std::ranges::none_of(strides, is_indexed)) return;
  for (std::size_t k = 0; k < shape.size(); ++k) {
    std::optional<Stride>& stride = strides[k];
    if (stride && (stride->offset != 0 || stride->step != 1 || stride->count != shape[k]))
      stride.reset();
  }
  if (is_xla) return;
  std::fill(std::ranges::find_if(strides, is_indexed),
            std::find_if(strides.rbegin(), strides.rend(), is_indexed).base(), std::nullopt);
}

/// Where the host can, a part is added where it belongs, and is not padded to the whole.
std::optional<Value> added_to_slice(Nest& nest, const Value& tensor, const Access& access,
                                    const Value& part) {
  Builder& builder = nest.builder();
  if (!builder.target().has_fused_ops || tensor.dtype == DType::Bool ||
      part.shape == tensor.shape || contains(part.shape, 0))
    return std::nullopt;
  Exprs starts;
  Exprs stops;
  Exprs steps;
  for (std::size_t k = 0; k < access.strides.size(); ++k) {
    const auto [first, length] = reach_of(*access.strides[k]);
    if (!nest.facts().proves(le(0, first) & le(first + length, tensor.shape[k])))
      return std::nullopt;
    starts.push_back(builder.simplified(first));
    stops.push_back(builder.simplified(first + length));
    steps.emplace_back(std::abs(access.strides[k]->step));
  }
  return builder.op(Primitive::AddToSlice, {tensor, part}, tensor.dtype, tensor.shape,
                    {{"starts", starts}, {"stops", stops}, {"steps", steps}});
}

}  // namespace

std::optional<Stride> Nest::stride_of(const Expr& index) const {
  Exprs pending = variables_in({index});
  Exprs slopes;
  Stride stride{.offset = index, .count = 1};
  for (const Expr& variable : pending) {
    const std::optional<Affine> line = as_affine(stride.offset, variable);
    if (!line || !is_size(line->slope, emission_.sizes) || exceeds(line->slope, kFarthestOffset))
      return std::nullopt;
    slopes.push_back(line->slope);
    stride.offset = line->offset;
  }
  if (!is_size(stride.offset, emission_.sizes) || exceeds(stride.offset, kFarthestOffset))
    return std::nullopt;
  if (pending.empty()) return stride;

  // From the least step outward, each variable must continue where those inside it end.
  const auto magnitude = [](const Expr& slope) {
    return as_integer(slope) ? std::llabs(*as_integer(slope)) : INT64_MAX;
  };
  stride.step = as_integer(*std::ranges::min_element(slopes, {}, magnitude)).value_or(0);
  while (!pending.empty()) {
    const auto next = std::ranges::find_if(slopes, [&](const Expr& slope) {
      return builder().simplified(slope - stride.count * stride.step) == 0;
    });
    if (stride.step == 0 || exceeds(stride.step, kLongestStep) || next == slopes.end())
      return std::nullopt;
    const auto variable = pending.begin() + (next - slopes.begin());
    stride.variables.insert(stride.variables.begin(), *variable);
    stride.count = builder().simplified(stride.count * extents_of({*variable})[0]);
    pending.erase(variable);
    slopes.erase(next);
  }
  return stride;
}

Access Nest::classify(const Exprs& index, const Exprs* in_place) {
  Access access;
  for (std::size_t k = 0; k < index.size(); ++k) {
    Exprs others = index;
    others.erase(others.begin() + static_cast<std::ptrdiff_t>(k));
    const bool is_alone = !uses_any(index[k], variables_in(others));
    access.strides.push_back(is_alone ? stride_of(index[k]) : std::nullopt);
  }
  if (in_place != nullptr) keep_whole_axes(access.strides, *in_place, builder().target().is_xla);
  for (std::size_t k = 0; k < index.size(); ++k) {
    if (access.strides[k]) continue;
    access.indexed.push_back(static_cast<std::int64_t>(k));
    access.indices.push_back(index[k]);
    const Exprs own = evaluate(index[k]).variables;
    access.index_variables = own.size() > access.index_variables.size()
                                 ? united(own, access.index_variables)
                                 : united(access.index_variables, own);
  }
  access.index_variables = united(access.index_variables, variables_in(access.indices));
  const auto add = [&](const Exprs& variables, const Exprs& sizes) {
    append(access.variables, variables);
    append(access.shape, sizes);
  };
  for (std::int64_t k = 0; k < std::ssize(index); ++k) {
    if (const std::optional<Stride>& stride = access.strides[k]) {
      access.whole.push_back(std::ssize(access.shape));
      if (stride->step < 0) access.backwards.push_back(access.whole.back());
      add(stride->variables, {stride->count});
    } else if (k == access.indexed.front()) {
      add(access.index_variables, extents_of(access.index_variables));
    }
  }
  return access;
}

void Nest::pad_once(const Expr& load, const Nest& wider) {
  const Exprs& shape = emission_.tensors.at(load->tensor).shape;
  std::vector<Padding>& margins = margins_[load->tensor];
  margins.resize(shape.size());
  for (std::size_t k = 0; k < shape.size(); ++k) {
    const Facts& facts = wider.simplify_.facts();
    const std::optional<Expr> least = facts.extreme(load[k], wider.loops_, -1);
    const std::optional<Expr> greatest = facts.extreme(load[k], wider.loops_, 1);
    if (!least || !greatest || !is_size(*least + *greatest, emission_.sizes)) continue;
    const auto margin = [&](const Expr& beyond) { return minimum(maximum(beyond, 0), shape[k]); };
    margins[k] = {margin(-*least), margin(*greatest + 1 - shape[k])};
  }
}

/// Splits each axis whose index is `block * n + j`, for a loop `j` over `n` that nothing else uses,
/// and that would be gathered one element at a time. Gives the index into the reshaped tensor.
Exprs Nest::in_blocks(const Exprs& index, Value& tensor) {
  const Access access = classify(index);
  Exprs split;
  Exprs shape;
  for (std::size_t k = 0; k < index.size(); ++k) {
    split.push_back(index[k]);
    shape.push_back(tensor.shape[k]);
    if (access.strides[k]) continue;
    for (const Loop& loop : loops_used(loops_, index[k])) {
      const auto is_user = [&](const Expr& e) { return uses(e, loop.variable); };
      const Expr block = simplify_((index[k] - loop.variable) / loop.end);
      const Expr count = simplify_(tensor.shape[k] / loop.end);
      if (std::ranges::count_if(index, is_user) > 1 || is_user(block) ||
          simplify_(block * loop.end + loop.variable - index[k]) != 0 ||
          !simplify_.facts().proves_equal(count * loop.end, tensor.shape[k]))
        continue;
      split.back() = block;
      shape.back() = count;
      split.push_back(loop.variable);
      shape.push_back(loop.end);
      break;
    }
  }
  tensor = builder().reshape(tensor, shape);
  return split;
}

Field Nest::load(const Expr& e) {
  Value source = emission_.tensors.at(e->tensor);
  // Few of PyTorch's ops take these.
  if (source.dtype == DType::UInt64 ||
      (is_unsigned(source.dtype) && source.dtype != DType::UInt8 && !builder().target().is_xla))
    source = builder().convert(source, e->type);
  const bool is_chained = emission_.chained.contains(e->tensor);
  const bool has_margins = margins_.contains(e->tensor) && !is_chained;
  const Exprs index = has_margins ? e->args : in_blocks(e->args, source);
  const Exprs shape = source.shape;
  const Access access = classify(index, is_chained ? &shape : nullptr);
  std::vector<Padding> paddings(shape.size());
  Exprs starts(shape.size(), 0);
  Exprs counts = shape;
  Axes steps(shape.size(), 1);
  Expr within = boolean(true);
  for (std::size_t k = 0; k < shape.size(); ++k) {
    const std::optional<Stride>& stride = access.strides[k];
    if (!stride) {
      within = within & is_inside(index[k], shape[k]);
      continue;
    }
    const auto [first, length] = reach_of(*stride);
    const bool is_near = simplify_.facts().proves(le(0, first + length) & le(first, shape[k]));
    // However far off the stride lies, the padding is no longer than its reach.
    const Expr start = is_near ? first : minimum(maximum(first, -length), shape[k]);
    const Padding margin = has_margins ? margins_[e->tensor][k] : Padding();
    paddings[k] = {maximum(-start, margin.low), maximum(start + length - shape[k], margin.high)};
    starts[k] = start + paddings[k].low;
    counts[k] = stride->count;
    steps[k] = std::abs(stride->step);
  }
  source =
      builder().slice(builder().pad(source, number(e->type, 0), paddings), starts, counts, steps);
  if (!access.indexed.empty()) source = gathered(*this, source, access, within);
  if (is_chained && source.shape != shape)
    source = builder().read_now(source, emission_.tensors.at(e->tensor));
  source =
      builder().reshape(builder().reverse(source, access.backwards), extents_of(access.variables));
  source = builder().convert(source, e->type);
  if (!is_true(within)) {
    source = builder().select(aligned(evaluate(within), access.variables), source,
                              builder().splat(number(e->type, 0), source.shape));
  }
  // A field's axes may be in any order, so a transposition need not be made.
  const auto [original, order] = builder().untransposed(source);
  Exprs variables = access.variables;
  for (std::size_t k = 0; k < order.size(); ++k) variables[order[k]] = access.variables[k];
  return {original, variables};
}

Value Nest::combine_into(const Value& target, const Exprs& place, Reduction reduction,
                         const Field& field) {
  Value tensor = target;
  const Exprs index = in_blocks(place, tensor);
  const Access access = classify(index);
  Value part = builder().reverse(builder().reshape(aligned(field, access.variables), access.shape),
                                 access.backwards);
  if (reduction == Reduction::Sum && access.indexed.empty()) {
    if (const std::optional<Value> sum = added_to_slice(*this, tensor, access, part))
      return builder().reshape(*sum, target.shape);
  }
  std::vector<Padding> spreading(access.shape.size());
  std::vector<Padding> placing(access.shape.size());
  auto axis = access.whole.begin();
  for (std::size_t k = 0; k < index.size(); ++k) {
    const std::optional<Stride>& stride = access.strides[k];
    if (!stride) continue;
    const auto [first, length] = reach_of(*stride);
    const Expr start = minimum(maximum(first, -length), tensor.shape[k]);
    spreading[*axis].interior = std::abs(stride->step) - 1;
    placing[*axis++] = {start, tensor.shape[k] - start - length};
  }
  const Expr identity = identity_of(reduction, tensor.dtype);
  part = builder().pad(builder().pad(part, identity, spreading), identity, placing);
  tensor = access.indexed.empty() ? builder().accumulate(reduction, tensor, part)
                                  : scattered(*this, tensor, access, reduction, part);
  return builder().reshape(tensor, target.shape);
}

}  // namespace opwright::portable
