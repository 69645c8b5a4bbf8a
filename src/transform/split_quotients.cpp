#include "transform/split_quotients.h"

#include "analysis/estimate.h"
#include "analysis/simplify.h"
#include "analysis/variables.h"
#include "ir/traverse.h"
#include "transform/materialise.h"

namespace opwright {
namespace {

constexpr std::int64_t kMostFields = 8;

/// The iterations of `loop` over which the quotient in `e` may be constant; or null.
Expr block_size(Simplifier& simplify, const Expr& e, const Loop& loop) {
  if ((e->op != Op::FloorDiv && e->op != Op::Mod) || e->type != DType::Int64 || loop.begin != 0)
    return {};
  const Facts& facts = simplify.facts();
  const std::optional<Affine> line = as_affine(e[0], loop.variable);
  if (!line || !facts.proves(inside(line->offset, line->slope))) return {};
  const Expr size = simplify(e[1] / line->slope);
  const bool is_whole = facts.proves_equal(simplify(size * line->slope), e[1]);
  return is_whole && size != 1 && facts.proves(lt(0, size)) ? size : Expr();
}

bool split_loop(const Program& program, Compute& stage, std::size_t position,
                const BlockCount& count_of) {
  const Loop loop = stage.loops[position];
  Simplifier simplifier(Facts(program).within(stage.loops));
  for (const Expr& e : nodes_of(update_expressions(stage))) {
    const Expr size = block_size(simplifier, e, loop);
    const Expr count = size ? count_of(loop, e, size) : Expr();
    if (!count) continue;
    const Loop group{variable(loop.variable->name + "_group"), 0, count, loop.span};
    const Loop member{variable(loop.variable->name), 0, size, loop.span};
    const Expr whole = group.variable * size + member.variable;
    stage = map_updates(std::move(stage), Substitution(loop.variable, whole));
    stage.loops[position] = member;
    stage.loops.insert(stage.loops.begin() + static_cast<std::ptrdiff_t>(position), group);
    stage = simplify(program, std::move(stage));
    return true;
  }
  return false;
}

bool indexes_load(const Compute& stage, const Expr& e) {
  return contains(nodes_of(indices_read(update_expressions(stage))), e);
}

/// Channels are the whole index of some axis. With the last axis, vectors want them unsplit.
bool is_channel(const Compute& stage, const Loop& loop, const Expr& size) {
  const Exprs& index = stage.updates[0].index;
  // A constant divisor that does not come from the sizes is more likely a stride.
  const bool is_group = !size->variables.empty() || (index.size() > 1 && index[1] == loop.variable);
  return is_group && contains(index, loop.variable) &&
         (index.back() != loop.variable || !as_integer(size));
}

/// A few fields that are packed into each element, as a remainder tells apart.
bool is_field(const Compute& stage, const Loop& loop, const Expr& size) {
  return as_integer(size).value_or(INT64_MAX) <= kMostFields &&
         variables_in({loop}, stage.updates[0].index).empty() &&
         contains(nodes_of(update_expressions(stage)), loop.variable % size);
}

/// Writes out the sums over short loops, so that each field has a constant shift.
void unroll_fields(const Program& program, Compute& stage) {
  if (stage.updates.size() != 1) return;
  Update& update = stage.updates[0];
  for (const Loop& loop : Loops(stage.loops)) {
    const std::int64_t extent = constant_extent(loop).value_or(INT64_MAX);
    if (extent > kMostFields ||
        !variables_in({loop}, joined({update.index, {update.guard}})).empty() ||
        bounds_use(stage.loops, loop.variable))
      continue;
    update.value = unrolled(sum_over(loop, update.value), extent);
    stage.loops = loops_without(std::move(stage.loops), {loop.variable});
  }
  stage = simplify(program, std::move(stage));
}

}  // namespace

bool split_quotients(const Program& program, Compute& stage, const BlockCount& count_of) {
  bool has_split = false;
  // Both halves of a loop are tried again, for a coarser quotient and a finer one.
  for (std::size_t position = 0; position < stage.loops.size();) {
    if (split_loop(program, stage, position, count_of)) {
      has_split = true;
    } else {
      ++position;
    }
  }
  return has_split;
}

Program split_groups(Program program, Specialisation& sizes) {
  for (Compute& stage : computes_of(program)) {
    if (stage.combine != Combine::Add) continue;
    bool has_fields = false;
    split_quotients(program, stage, [&](const Loop& loop, const Expr& e, const Expr& size) {
      if (e->op != Op::FloorDiv || e[0] != loop.variable || !indexes_load(stage, e) ||
          !sizes.knows(size) || !sizes.knows(loop.end) ||
          !(is_channel(stage, loop, size) || is_field(stage, loop, size)))
        return Expr();
      Expr count = size->op == Op::FloorDiv && size[0] == loop.end ? size[1] : loop.end / size;
      const Expr divides = eq(loop.end, count * size);
      if (!sizes.may_assume(divides & le(1, count))) return Expr();
      program.assumptions.push_back(divides);
      program.assumptions.push_back(le(1, count));
      has_fields |= is_field(stage, loop, size);
      return count;
    });
    if (has_fields && is_float(stage.init->type)) unroll_fields(program, stage);
  }
  return program;
}

}  // namespace opwright
