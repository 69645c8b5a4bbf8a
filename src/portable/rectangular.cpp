#include "portable/rectangular.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "analysis/access.h"
#include "analysis/fallback.h"
#include "analysis/simplify.h"
#include "ir/traverse.h"
#include "portable/in_place.h"
#include "portable/nest.h"
#include "transform/materialise.h"

namespace opwright::portable {
namespace {

/// Up to here, a constant bound on an extent is a box worth running over.
constexpr std::int64_t kLongestConstantBox = 1024;

/// How much longer than a window a fixed range may be and still be faster, as it allows a product.
constexpr std::int64_t kDenseAdvantage = 4;

/// The start and length of the shortest window that a range is clipped from, as is
/// `range(max(i - 2, 0), min(i + 3, n))`.
std::optional<std::pair<Expr, std::int64_t>> window_around(const Loop& loop) {
  std::optional<std::pair<Expr, std::int64_t>> shortest;
  for (const Expr& begin : flatten(Op::Max, loop.begin)) {
    for (const Expr& end : flatten(Op::Min, loop.end)) {
      const std::optional<std::int64_t> length = Polynomial::of(end - begin).as_constant();
      if (length && !begin->reads_memory && (!shortest || *length < shortest->second))
        shortest = {begin, *length};
    }
  }
  return shortest;
}

void replace(Compute& stage, const Expr& from, const Expr& to) {
  stage = map_updates(std::move(stage), Substitution(from, to));
}

void require(Compute& stage, const Expr& condition) {
  for (Update& update : stage.updates) update.guard = condition & update.guard;
}

/// An axis that a loop's variable indexes: alone, or else with an offset.
struct IndexedAxis {
  Expr size;
  bool is_direct = false;
};

class Boxer {
 public:
  Boxer(Program program, const Exprs& sizes, const Target& target)
      : program_(std::move(program)), sizes_(sizes), target_(target), original_(program_) {}

  Rectangular run() && {
    // Stages that this appends are visited in turn.
    for (std::size_t i = 0; i < program_.stages.size(); ++i) visit_stage(i);
    for (const auto& [result, detour] : detours_) {
      for (const TensorId read : tensors_read(detour.expressions()))
        program_.results.push_back(read);
    }
    return {prune(std::move(program_)), std::move(detours_), std::move(segments_)};
  }

 private:
  Expr simplified(const Expr& e, const Loops& loops) const {
    return Simplifier(Facts(program_).within(loops))(e);
  }

  TensorId add_stage(const std::string& name, const Exprs& shape, Combine combine, Loops loops,
                     std::vector<Update> updates) {
    const Compute stage = reduction_stage(program_, name, shape, combine, std::move(loops),
                                          std::move(updates), span_);
    program_.stages.emplace_back(stage);
    return stage.result;
  }

  /// Has the stage at hand take its detour if `condition` holds at any iteration of `loops`.
  void detour_if(const Loops& loops, const Expr& condition) {
    if (is_false(condition)) return;
    const TensorId anywhere = add_stage("irregular", {}, Combine::Max, loops, {{{}, condition}});
    is_irregular_ = is_irregular_ | program_.load(anywhere, {});
  }

  void visit_stage(std::size_t position) {
    if (!std::holds_alternative<Compute>(program_.stages[position])) return;
    Compute stage = std::get<Compute>(program_.stages[position]);
    span_ = stage.span;
    stage.init = with_plain_reductions(stage.init, axis_loops(program_, stage));
    if (!stage.is_pointwise()) {
      Detour detour{.stage = stage};
      if (stage.combine != Combine::Assign) detour.reduction = reduction_of(stage.combine);
      if (const std::optional<Fallback> fallback = match_fallback(stage)) {
        detour_if(loops_used(fallback->loops, fallback->condition), fallback->condition);
        detour.stage.loops = fallback->loops;
        require(detour.stage, fallback->condition);
        stage.loops.clear();
        stage.updates.clear();
      } else {
        make_rectangular(stage);
      }
      detour.is_taken = std::exchange(is_irregular_, boolean(false));
      if (!is_false(detour.is_taken)) detours_[stage.result] = std::move(detour);
    }
    program_.stages[position] = std::move(stage);
  }

  void make_rectangular(Compute& stage) {
    const bool collides = stage.combine == Combine::Assign && !is_collision_free(program_, stage);
    Expr reached = boolean(true);
    for (std::size_t k = 0; k < stage.loops.size(); ++k) {
      count_from_start(stage, k);
      // Writes that collide only within one iteration of a loop keep their order if it moves.
      const bool keeps_order =
          collides && !contains(determined_variables(Facts(program_).within(stage.loops), stage),
                                stage.loops[k].variable);
      if (!flatten_ranges(stage, k, reached, keeps_order)) box(stage, k, reached);
    }
    if (stage.combine == Combine::Assign && !is_partial_update(program_, stage)) {
      replace_assignments(stage, collides && !is_collision_free(program_, stage));
    } else {
      const Loops loops = stage.loops;
      stage = map_updates(std::move(stage),
                          [&](const Expr& e) { return with_plain_reductions(e, loops); });
    }
  }

  /// Makes `for i in range(hi - lo): x[lo + i]`, as a slice or a list gives it, a loop over
  /// `range(lo, hi)`, if `lo` is more than a sum of variables.
  void count_from_start(Compute& stage, std::size_t k) const {
    const Loop loop = stage.loops[k];
    if (loop.begin != 0 || is_size(loop.end, sizes_)) return;
    const Expr length = loop.end->op == Op::Max && loop.end[1] == 0 ? loop.end[0] : loop.end;
    const Exprs nodes = nodes_of(expressions_of(stage));
    const Polynomial polynomial = Polynomial::of(length);
    for (const Polynomial::Term& term : polynomial.terms()) {
      if (term.coefficient != -1 || term.atoms.size() != 1 || term.atoms[0]->op == Op::Variable)
        continue;
      const Expr& start = term.atoms[0];
      if (!contains(nodes, canonical(loop.variable + start))) continue;
      const Expr place = variable(loop.variable->name);
      stage.loops[k] = {place, start, canonical(length + start), loop.span};
      replace(stage, loop.variable, place - start);
      stage = map_updates(std::move(stage), Simplifier(Facts(program_)));
      return;
    }
  }

  /// Looks in `stage`, and then wherever else a loop's bounds read the same tensors.
  std::optional<IndexedAxis> indexed_axis(const Compute& stage, const Loop& loop) const {
    std::optional<IndexedAxis> found;
    const auto look_in = [&](const Compute& user, const Expr& variable, bool takes_offsets) {
      const auto consider = [&](const Expr& index, const Expr& size) {
        if ((found && found->is_direct) || !uses(index, variable) || !is_size(size, sizes_)) return;
        const std::optional<Affine> line = as_affine(index, variable);
        if (index == variable || (takes_offsets && line && as_integer(line->slope)))
          found = {size, index == variable};
      };
      for (const Expr& e : nodes_of(expressions_of(user))) {
        if (e->op == Op::Inside) consider(e[0], e[1]);
        for (std::size_t k = 0; e->op == Op::Load && k < e->args.size(); ++k)
          consider(e[k], program_.tensors[e->tensor].shape[k]);
      }
      for (const Update& update : user.updates) {
        for (std::size_t k = 0; k < update.index.size(); ++k)
          consider(update.index[k], program_.tensors[user.result].shape[k]);
      }
    };
    look_in(stage, loop.variable, true);
    const std::vector<TensorId> read = tensors_read({loop.begin, loop.end});
    for (const Compute& other : computes_of(original_)) {
      for (const Loop& twin : other.loops) {
        if (!found && !read.empty() && tensors_read({twin.begin, twin.end}) == read)
          look_in(other, twin.variable, false);
      }
    }
    return found;
  }

  /// Merges loop `k` with the outer loop whose iterations its ranges adjoin over, and moves `k`
  /// back.
  bool flatten_ranges(Compute& stage, std::size_t& k, Expr& reached, bool keeps_order) {
    const Loop loop = stage.loops[k];
    if (!loop.begin->reads_memory) return false;
    Loops outer(stage.loops.begin(), stage.loops.begin() + static_cast<std::ptrdiff_t>(k));
    const bool is_conditional = loop.end->op == Op::Select && loop.end[2] == loop.begin;
    const Expr end = is_conditional ? loop.end[1] : loop.end;
    const auto segments = std::ranges::find_if(outer, [&](const Loop& candidate) {
      const Expr& b = candidate.variable;
      return uses(loop.begin, b) &&
             simplified(substitute(loop.begin, b, b + 1), outer) == simplified(end, outer);
    });
    const std::optional<IndexedAxis> axis = indexed_axis(stage, loop);
    if (segments == outer.end() || !axis || !axis->is_direct || !is_true(reached) ||
        (keeps_order && segments + 1 != outer.end()))
      return false;
    const Expr runs = is_conditional ? loop.end[0] : boolean(true);
    detour_if(outer, lt(end, loop.begin) |
                         (runs & lt(loop.begin, end) & (lt(loop.begin, 0) | lt(axis->size, end))));

    // The last range that begins at or before the variable.
    const Expr& b = segments->variable;
    const Expr& count = segments->end;
    Expr segment = 0;
    for (auto step = static_cast<std::int64_t>(
             std::bit_floor<std::uint64_t>(as_integer(count).value_or(INT32_MAX)));
         step > 0; step /= 2) {
      const Expr next = segment + step;
      segment = select(lt(next, count) & le(substitute(loop.begin, b, next), loop.variable), next,
                       segment);
    }
    stage.loops[k] = {loop.variable, 0, axis->size, loop.span};
    const Loops own = loops_used(stage.loops, segment);
    const Exprs place = variables_of(own);
    const Expr held = program_.load(
        program_.define("segment", DType::Int64, extents_of(own), place, segment, span_), place);

    if (place == Exprs{loop.variable} && variables_in(outer, {loop.begin}) == Exprs{b})
      segments_[held->tensor] = {*segments, loop.begin};

    // Ranges that adjoin cover all from the first to the last, which takes no search to tell.
    const bool is_whole = !is_conditional && !target_.is_xla;
    reached = lt(0, count) &
              le(is_whole ? substitute(loop.begin, b, 0) : loop.begin, loop.variable) &
              lt(loop.variable, is_whole ? substitute(loop.begin, b, count) : loop.end);
    require(stage, reached);
    reached = substitute(reached, b, held);
    stage.loops.erase(stage.loops.begin() + (segments - outer.begin()));
    replace(stage, b, held);
    --k;
    return true;
  }

  /// Gives loop `k` a fixed range that covers its own, and a guard.
  void box(Compute& stage, std::size_t k, Expr& reached) {
    const Loops outer(stage.loops.begin(), stage.loops.begin() + static_cast<std::ptrdiff_t>(k));
    const Loop loop = stage.loops[k];
    const auto [start, count] = cover(stage, outer, loop, reached);
    const Expr fresh = variable(loop.variable->name);
    stage.loops[k] = {fresh, 0, simplified(maximum(count, 0), {}), loop.span};
    replace(stage, loop.variable, start + fresh);
    Loops within = outer;
    within.push_back(stage.loops[k]);
    const bool is_exact = start == loop.begin && count == simplified(loop.extent(), outer);
    const Expr guard =
        is_exact ? boolean(true)
                 : simplified(le(loop.begin, start + fresh) & lt(start + fresh, loop.end), within);
    require(stage, guard);
    reached = reached & guard;
  }

  /// Where to start, and a size that is enough iterations from there.
  std::pair<Expr, Expr> cover(const Compute& stage, const Loops& outer, const Loop& loop,
                              const Expr& reached) {
    const Facts facts = Facts(program_).within(outer);
    const Expr extent = simplified(loop.extent(), outer);
    if (is_size(extent, sizes_)) return {loop.begin, extent};
    Loops around = joined({program_.steps, outer});
    std::erase_if(around, [](const Loop& each) { return each.end == kEndless; });
    const auto extreme = [&](const Expr& e, int sign) {
      const std::optional<Expr> bound = facts.extreme(e, around, sign);
      return bound && is_size(*bound, sizes_) ? *bound : Expr();
    };
    const Expr low = extreme(loop.begin, -1);
    const Expr high = extreme(loop.end, 1);
    const std::int64_t longest = facts.range_of(extent).high;
    const Expr span = low && high ? simplified(high - low, {}) : Expr();
    const std::int64_t spanned = span ? as_integer(span).value_or(INT64_MAX) : INT64_MAX;
    if (const auto window = window_around(loop);
        window && window->second <= std::min(kLongestConstantBox, spanned / kDenseAdvantage))
      return *window;
    if (longest <= kLongestConstantBox && longest < spanned) return {loop.begin, longest};
    if (span) return {low, span};
    if (const Expr most = extreme(extent, 1)) return {loop.begin, most};

    const std::optional<IndexedAxis> axis = indexed_axis(stage, loop);
    if (!axis && !target_.is_xla && target_.has_control_flow) {
      detour_if(outer, reached & lt(loop.begin, loop.end));
      return {0, 0};
    }
    if (!axis) {
      throw Error(
          ErrorKind::Compile,
          fmt::format("the loop over `{}` cannot be lowered to {}: its length is not known "
                      "from the shapes, and its variable indexes no axis that would bound it",
                      loop.variable->name, target_.name()),
          loop.span.source ? loop.span : span_);
    }
    const Expr overruns =
        axis->is_direct ? lt(loop.begin, 0) | lt(axis->size, loop.end) : lt(axis->size, extent);
    detour_if(outer, reached & lt(loop.begin, loop.end) & overruns);
    return {axis->is_direct ? 0 : loop.begin, axis->size};
  }

  /// The last write to each element is the one with the greatest rank, and it is alone in a Max.
  void replace_assignments(Compute& stage, bool collides) {
    const Exprs shape = program_.tensors[stage.result].shape;
    Expr iteration = 0;
    for (const Loop& loop : stage.loops) iteration = iteration * loop.end + loop.variable;
    std::vector<Update> marks = stage.updates;
    for (std::int64_t u = 0; u < std::ssize(marks); ++u)
      marks[u].value = collides ? iteration * std::ssize(marks) + u : boolean(true);
    const TensorId last = add_stage("last", shape, Combine::Max, stage.loops, marks);
    for (std::size_t u = 0; collides && u < marks.size(); ++u) {
      stage.updates[u].guard =
          stage.updates[u].guard & eq(program_.load(last, marks[u].index), marks[u].value);
    }
    const TensorId written =
        add_stage("written", shape, Combine::Max, std::exchange(stage.loops, {}),
                  std::exchange(stage.updates, {}));
    const Expr mark = program_.load(last, stage.axes);
    stage.init =
        select(collides ? le(0, mark) : mark, program_.load(written, stage.axes), stage.init);
  }

  Expr with_plain_reductions(const Expr& root, const Loops& loops) {
    ExprMap<Expr> done;
    const auto visit = [&](const auto& self, const Expr& e) -> Expr {
      if (!e->has_reduce) return e;
      if (const auto found = done.find(e); found != done.end()) return found->second;
      if (e->op == Op::Reduce)
        return done[e] = e->reduction >= Reduction::ArgMax ? self(self, position_of_best(e))
                                                           : plain_reduction(e, loops);
      return done[e] = map_args(e, [&](const Expr& operand) { return self(self, operand); });
    };
    return visit(visit, root);
  }

  /// A Sum, Max or Min becomes a stage, where its ranges may be flattened and its products found.
  Expr plain_reduction(const Expr& e, const Loops& around) {
    Loops loops = loops_used(around, e);
    const Exprs place = variables_of(loops);
    const Exprs shape = extents_of(loops);
    const Expr fresh = variable(e[0]->name);
    loops.push_back({fresh, e[1], e[2], span_});
    Update update{place, substitute(e[4], e[0], fresh), substitute(e[3], e[0], fresh)};
    if (e->reduction == Reduction::Sum && !uses_any(e[3], {&e[0], 1}) && !uses(e[4], e[0])) {
      const Expr terms = maximum(e[2] - e[1], 0);
      return with_plain_reductions(
          select(e[3] & lt(0, terms), cast(e->type, terms) * e[4], number(e->type, 0)), around);
    }
    if (e->reduction != Reduction::Product) {
      const Combine combine = e->reduction == Reduction::Sum   ? Combine::Add
                              : e->reduction == Reduction::Max ? Combine::Max
                                                               : Combine::Min;
      return program_.load(
          add_stage("reduction", shape, combine, std::move(loops), {std::move(update)}), place);
    }
    return product({.result = program_.declare("product", e->type, shape),
                    .axes = place,
                    .init = number(e->type, 1),
                    .loops = std::move(loops),
                    .updates = {std::move(update)},
                    .span = span_});
  }

  /// The product over a stage's last loop, which no stage can combine by.
  Expr product(const Compute& factors) {
    Compute stage = factors;
    Expr reached = boolean(true);
    const Expr around = std::exchange(is_irregular_, boolean(false));
    box(stage, stage.axes.size(), reached);
    const Expr is_irregular = std::exchange(is_irregular_, around);
    const Loop& loop = stage.loops.back();
    Expr value = reduce(Reduction::Product, loop.variable, 0, loop.end,
                        with_plain_reductions(stage.updates[0].guard, stage.loops),
                        with_plain_reductions(stage.updates[0].value, stage.loops));
    if (is_false(is_irregular)) return value;
    program_.stages.emplace_back(
        Compute{.result = stage.result, .axes = stage.axes, .init = value, .span = span_});
    detours_[stage.result] = {is_irregular, factors, Reduction::Product};
    return program_.load(stage.result, stage.axes);
  }

  Program program_;
  const Exprs& sizes_;
  const Target& target_;
  Program original_;
  std::map<TensorId, Detour> detours_;
  std::map<TensorId, Segments> segments_;
  /// Of the stage at hand.
  Span span_;
  Expr is_irregular_ = boolean(false);
};

}  // namespace

Exprs Detour::expressions() const {
  return joined({{is_taken}, expressions_of(stage)});
}

Expr position_of_best(const Expr& e) {
  const Expr other = variable(e[0]->name);
  const Reduction extreme = e->reduction == Reduction::ArgMax ? Reduction::Max : Reduction::Min;
  const Expr best = reduce(extreme, other, e[1], e[2], substitute(e[3], e[0], other),
                           substitute(e[4], e[0], other));
  const Expr first =
      reduce(Reduction::Min, e[0], e[1], e[2], e[3] & (eq(e[4], best) | is_nan(e[4])), e[0]);
  return select(lt(first, identity_of(Reduction::Min, DType::Int64)), first, e[1] - 1);
}

Rectangular make_rectangular(Program program, const Exprs& sizes, const Target& target) {
  return Boxer(std::move(program), sizes, target).run();
}

}  // namespace opwright::portable
