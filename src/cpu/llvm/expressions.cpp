#include "cpu/llvm/expressions.h"

#include <algorithm>

#include "cpu/llvm/operations.h"
#include "cpu/loops/polls.h"
#include "cpu/schedule/costs.h"
#include "cpu/schedule/layouts.h"
#include "ir/operation.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

using llvm::Value;

/// For each element of a piece of lanes that are `spacing` apart, the number of its lane.
template <typename Integer>
Value* lane_numbers(llvm::LLVMContext& context, int width, int spacing = 1, int piece = 0) {
  std::vector<Integer> numbers(width);
  for (int element = 0; element < width; ++element)
    numbers[element] = ((piece * width) + element) / spacing;
  return llvm::ConstantDataVector::get(context, numbers);
}

/// A value that one iteration of a reduction hands to the next.
struct Carried {
  Expr variable;
  Expr first;
  Expr next;
};

/// The last of these is the reduction's value.
std::vector<Carried> carried_by(const Expr& e, const Expr& position, const Expr& guard,
                                const Expr& term) {
  if (e->reduction >= Reduction::ArgMax) {
    const Expr best = variable("best", term->type);
    const Expr winner = variable("winner");
    const Expr wins = guard & (eq(winner, e[1] - 1) | displaces(e->reduction, term, best));
    return {{best, number(term->type, 0), select(wins, term, best)},
            {winner, e[1] - 1, select(wins, position, winner)}};
  }
  const bool is_long =
      Polynomial::of(e[2] - e[1]).as_constant().value_or(INT64_MAX) > costs::kSumBlock;
  const bool widens = e->reduction == Reduction::Sum && e->type == DType::Float32 && is_long;
  const Expr total = variable("total", widens ? DType::Float64 : e->type);
  const Expr joined = make(joining_op(e->reduction), {total, cast(total->type, term)});
  return {{total, identity_of(e->reduction, total->type), select(guard, joined, total)}};
}

}  // namespace

void Expressions::bind(const Lanes& lanes) {
  lanes_.push_back(lanes);
  scopes_.bind(lanes.variable, lane_numbers<std::uint64_t>(builder_.getContext(), lanes.width), 0);
}

const Expressions::Lanes* Expressions::lanes_of(const Expr& e) const {
  const auto found =
      std::ranges::find_if(lanes_, [&](const Lanes& lanes) { return uses(e, lanes.variable); });
  return found == lanes_.end() ? nullptr : &*found;
}

Value* Expressions::operator()(const Expr& e) {
  if (e->op == Op::Constant) return emit_constant(builder_.getContext(), e);
  if (Value* known = scopes_.find(e)) return known;
  const int level = scopes_.level_of(e);
  Value* value = scopes_.at(level, [&] { return emit(e); });
  scopes_.remember(e, value, level);
  return value;
}

Value* Expressions::operator()(const Expr& e, int width) {
  Value* value = (*this)(e);
  if (width_of(value) == width) return value;
  return scopes_.at(scopes_.level_of(e), [&] { return broadcast(builder_, value, width); });
}

Value* Expressions::mask(const Expr& condition, int width) {
  return is_true(condition) ? nullptr : (*this)(condition, width);
}

Value* Expressions::mask(const Expr& condition, const Address& address) {
  if (address.count == 0) return mask(condition, address.width);
  return mask(split_by_lanes(condition).first, 1);
}

int Expressions::counted_lanes(const Expr& condition, const Lanes& lanes) const {
  Exprs terms = flatten(Op::And, condition);
  std::erase_if(terms, [&](const Expr& term) { return !has_lanes(term); });
  if (terms.size() != 1 || terms[0]->op != Op::Inside || terms[0][0] != lanes.variable) return 0;
  const std::int64_t count = as_integer(terms[0][1]).value_or(0);
  return count > 1 && count < lanes.width && count <= kMostCountedLanes ? static_cast<int>(count)
                                                                        : 0;
}

Value* Expressions::emit(const Expr& e) {
  switch (e->op) {
    case Op::Variable: return capture_(e);
    case Op::Reduce: return reduction(e);
    case Op::Cast: return emit_cast(builder_, e->type, (*this)(e[0]));
    case Op::Bitcast: return emit_bitcast(builder_, e->type, (*this)(e[0]));
    case Op::Narrow:
      return emit_widening(builder_, e->storage,
                           emit_narrowing(builder_, e->storage, (*this)(e[0])));
    case Op::Read: return read(e);
    default: break;
  }
  if (Value* inside = e->op == Op::Inside ? lanes_inside(e) : nullptr) return inside;
  int width = 1;
  for (const Expr& operand : e->args) width = std::max(width, width_of((*this)(operand)));
  llvm::SmallVector<Value*, 3> operands;
  for (const Expr& operand : e->args) operands.push_back((*this)(operand, width));
  return emit_operation(builder_, e->op, operands);
}

/// A test that is the same in all lanes picks the address. As a mask it would be made again for
/// each load, and a masked load from a page that does not exist is very slow.
Value* Expressions::read(const Expr& e) {
  const auto [uniform, varying] = split_by_lanes(e[2]);
  const bool picks = !is_true(uniform) && has_lanes(e[1]) &&
                     is_dense_stride(constant_slope(e[1], lanes_of(e[1])->variable));
  const Expr condition = picks ? varying : e[2];
  Address place = address(e->storage, e[0], e[1], condition);
  if (picks) place = or_zeros(builder_, place, (*this)(uniform));
  return emit_load(scopes_, place, mask(condition, place));
}

std::pair<Expr, Expr> Expressions::split_by_lanes(const Expr& condition) const {
  std::pair<Expr, Expr> parts{boolean(true), boolean(true)};
  for (const Expr& term : flatten(Op::And, condition)) {
    Expr& part = has_lanes(term) ? parts.second : parts.first;
    part = part & term;
  }
  return parts;
}

/// Evenly spaced indices are inside for a run of lanes, which small integers can mark.
Value* Expressions::lanes_inside(const Expr& e, int spacing, int piece) {
  const Lanes* lanes = lanes_of(e[0]);
  if (lanes == nullptr || has_lanes(e[1])) return nullptr;
  const std::optional<Affine> line = as_affine(e[0], lanes->variable);
  const std::int64_t slope = line ? as_integer(line->slope).value_or(0) : 0;
  if (!line || !is_dense_stride(slope)) return nullptr;
  const int width = lanes->width;
  const std::int64_t step = std::abs(slope);
  const std::int64_t reach = width * step;
  const auto edge = [&](const Expr& distance) {
    Value* value = (*this)((maximum(minimum(distance, reach), 0) + (step - 1)) / step);
    return builder_.CreateTrunc(value, builder_.getInt32Ty());
  };
  const Expr size = maximum(e[1], 0);
  // Mirrored, a falling index is inside at the same lanes. Clamped so, nothing below overflows.
  const Expr offset = by_level(Polynomial::of(line->offset));
  const Expr first = maximum(slope > 0 ? offset : size - 1 - maximum(offset, -1), -reach);
  const Expr end = select(lt(first, 0), minimum(size, reach), size) - first;
  Value* numbers = lane_numbers<std::uint32_t>(builder_.getContext(), width, spacing, piece);
  Value* before_end =
      builder_.CreateICmpSLT(numbers, broadcast(builder_, edge(first == 0 ? e[1] : end), width));
  return first == 0 ? before_end
                    : builder_.CreateAnd(
                          builder_.CreateICmpSGE(numbers, broadcast(builder_, edge(-first), width)),
                          before_end);
}

Value* Expressions::reduction(const Expr& e) {
  const Expr position = variable(e[0]->name);
  Substitution rename(e[0], position);
  const std::vector<Carried> carried = carried_by(e, position, rename(e[3]), rename(e[4]));
  const Lanes* lanes = lanes_of(e);
  const int width = lanes == nullptr ? 1 : lanes->width;
  std::vector<llvm::AllocaInst*> locals;
  for (const Carried& value : carried) {
    Value* first = (*this)(value.first, width);
    builder_.CreateStore(first, locals.emplace_back(scopes_.local(first->getType())));
  }
  const auto current = [&](llvm::AllocaInst* local) {
    return builder_.CreateLoad(local->getAllocatedType(), local);
  };
  Value* begin = (*this)(e[1]);
  Value* end = (*this)(e[2]);
  scopes_.loop(position, begin, end, 1, [&] {
    for (std::size_t i = 0; i < carried.size(); ++i)
      scopes_.bind(carried[i].variable, current(locals[i]));
    for (std::size_t i = 0; i < carried.size(); ++i)
      builder_.CreateStore((*this)(carried[i].next, width), locals[i]);
    if (loops::needs_poll(e)) poll_();
  });
  return emit_cast(builder_, e->type, current(locals.back()));
}

Expr Expressions::by_level(const Polynomial& sum) const {
  Expr innermost;
  for (const Polynomial::Term& term : sum.terms()) {
    for (const Expr& atom : term.atoms) {
      if (!innermost || scopes_.level_of(atom) >= scopes_.level_of(innermost)) innermost = atom;
    }
  }
  if (!innermost) return sum.to_expr();
  const auto [slope, rest] = sum.divide({{innermost}, 1});
  return by_level(rest) + by_level(slope) * innermost;
}

/// Each term is spread where it is made, since that is costly and they are combined further in.
Value* Expressions::piece_mask(const Expr& condition, const Address& address, int piece) {
  Value* all = spread_mask(builder_, address, piece, nullptr);
  for (const Expr& term : flatten(Op::And, condition)) {
    all = builder_.CreateAnd(all, scopes_.at(scopes_.level_of(term), [&] {
      if (!has_lanes(term)) return (*this)(term, address.width);
      const int spacing = static_cast<int>(address.stride.value_or(1));
      Value* inside = term->op == Op::Inside ? lanes_inside(term, spacing, piece) : nullptr;
      return inside != nullptr ? inside : spread_mask(builder_, address, piece, (*this)(term));
    }));
  }
  return all;
}

Address Expressions::address(DType dtype, const Expr& base, const Expr& offset,
                             const Expr& condition) {
  const Lanes* lanes = has_lanes(offset) ? lanes_of(offset) : lanes_of(condition);
  Address address{dtype, lanes == nullptr ? 1 : lanes->width};
  Polynomial uniform;
  Polynomial varying;
  const Polynomial sum = Polynomial::of(offset);
  for (const Polynomial::Term& term : sum.terms()) {
    Polynomial& part = has_lanes(term.to_expr()) ? varying : uniform;
    part = part + Polynomial(term);
  }
  Value* start = (*this)(by_level(uniform));
  Value* integer = (*this)(base);
  Value* pointer = scopes_.at(scopes_.level_of(base), [&] {
    return builder_.CreateIntToPtr(integer, builder_.getPtrTy());
  });
  address.pointer = builder_.CreateGEP(memory_type(builder_.getContext(), dtype), pointer, start);
  if (lanes == nullptr) return address;

  const std::int64_t stride = constant_slope(varying.to_expr(), lanes->variable);
  if (is_dense_stride(stride)) {
    address.stride = stride;
    if (stride == 1 && bytes_of(dtype) >= 4) address.count = counted_lanes(condition, *lanes);
    for (int piece = 0; stride > 1 && piece < stride; ++piece)
      address.piece_masks.push_back(piece_mask(condition, address, piece));
  } else {
    address.offsets = (*this)(by_level(varying), address.width);
  }
  return address;
}

}  // namespace opwright
