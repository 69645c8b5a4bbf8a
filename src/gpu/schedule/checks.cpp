#include "gpu/schedule/checks.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <set>

#include "analysis/access.h"
#include "analysis/polynomial.h"
#include "analysis/variables.h"
#include "gpu/schedule/bounds.h"
#include "ir/traverse.h"
#include "transform/checks.h"
#include "transform/materialise.h"

namespace opwright::gpu {
namespace {

constexpr int kMostDetails = (kRecordWords / 2) - 1;

int word_of_detail(const Check& check, int detail) {
  return 1 + detail + (is_float(check.details[detail]->type) ? kRecordWords / 2 : 0);
}

bool is_same(const Loop& a, const Loop& b) {
  return a.variable == b.variable && a.begin == b.begin && a.end == b.end;
}

/// Keeps loops over bad data finite.
class Limiter {
 public:
  Limiter(const Context& context, Expr failed) : context_(context), failed_(std::move(failed)) {}

  const Expr& failed() const { return failed_; }
  /// `failed` is one load that tells the same as all the checks.
  void summarise(Expr failed) { failed_ = std::move(failed); }

  /// What comes later may rely on `check`, as it was written.
  void pass(const Check& check, const Expr& has_failed) {
    failed_ = failed_ | has_failed;
    const Expr& test = check.failure;
    if (!check.loops.empty() && is_index_test(test) && test[0][0] == check.loops.back().variable &&
        context_.sizes.knows(test[0][1]))
      clamps_.push_back(check);
  }

  Compute operator()(Compute stage) {
    Bounds bounds(context_);
    const Exprs& shape = context_.program.tensors[stage.result].shape;
    for (std::size_t k = 0; k < shape.size(); ++k) bounds.declare({stage.axes[k], 0, shape[k]});
    stage.loops = limited(stage.loops, bounds);
    return map_expressions(std::move(stage), Rewriter(reductions(bounds)));
  }

  Check operator()(Check check) {
    Bounds bounds(context_);
    check.loops = limited(check.loops, bounds, check.failure);
    return map_expressions(std::move(check), Rewriter(reductions(bounds)));
  }

  /// A scan that data could keep running takes no step after a failure.
  Scan operator()(Scan scan) const {
    Bounds bounds(context_);
    bool is_limited = true;
    const auto meet = [&](const Loop& loop) {
      is_limited = is_limited && loop.end != kEndless && bounds.is_limited(loop);
      bounds.declare(loop);
    };
    for_each_stage({scan}, [&](const Stage& stage, const Loops& /*steps*/) {
      if (const auto* inner = std::get_if<Scan>(&stage)) meet(inner->loop());
      const auto* compute = std::get_if<Compute>(&stage);
      if (compute == nullptr) return;
      std::ranges::for_each(joined({axis_loops(context_.program, *compute), compute->loops}), meet);
      const Exprs reductions = reductions_in(expressions_of(*compute));
      for (const Expr& e : std::views::reverse(reductions)) meet({e[0], e[1], e[2]});
    });
    if (!is_limited) scan.count = select(failed_, 0, scan.count);
    return scan;
  }

 private:
  Loops limited(const Loops& written, Bounds& bounds, const Expr& failure = {}) const {
    Loops loops = written;
    for (Loop& loop : loops) {
      if (!bounds.is_limited(loop) && !clamp(loop, written) && !stop_at_failure(loop, failure))
        loop.end = select(failed_, loop.begin, loop.end);
      bounds.declare(loop);
    }
    return loops;
  }

  ExprFunction reductions(Bounds& bounds) const {
    return [this, &bounds](const Expr& e) {
      if (e->op != Op::Reduce || bounds.is_limited({e[0], e[1], e[2]})) return e;
      return reduce(e->reduction, e[0], e[1], select(failed_, e[1], e[2]), e[3], e[4]);
    };
  }

  bool clamp(Loop& loop, const Loops& nest) const {
    const auto is_in_nest = [&](const Loop& checked) {
      return std::ranges::any_of(nest, [&](const Loop& own) { return is_same(own, checked); });
    };
    for (const Check& check : clamps_) {
      if (!is_same(check.loops.back(), loop) || !std::ranges::all_of(check.loops, is_in_nest))
        continue;
      for (Expr* bound : {&loop.begin, &loop.end})
        *bound = minimum(maximum(*bound, 0), check.failure[0][1]);
      return true;
    }
    return false;
  }

  /// An index that moves with a check's loop leaves its axis within that many steps and one.
  bool stop_at_failure(Loop& loop, const Expr& failure) const {
    Exprs terms = failure ? flatten(Op::And, failure) : Exprs();
    if (terms.empty() || !is_index_test(terms.back())) return false;
    const Expr test = terms.back()[0];
    terms.pop_back();
    const std::optional<Affine> line = as_affine(test[0], loop.variable);
    if (!line || as_integer(line->slope).value_or(0) == 0 || !context_.sizes.knows(test[1]) ||
        uses(conjunction(terms), loop.variable))
      return false;
    const Expr most = test[1] + 1;
    const Expr is_longer = lt(loop.begin, loop.end) & ~inside(loop.extent(), most);
    loop.end = select(is_longer, loop.begin + most, loop.end);
    return true;
  }

  const Context& context_;
  Expr failed_;
  std::vector<Check> clamps_;
};

/// Whether a check has failed, and the details of its first failure.
struct Finding {
  Expr has_failed;
  Exprs details;
};

/// One stage finds the first failure among the iterations of the leading static loops. Any other
/// loops are searched again from there, if there is one.
Finding find_first(Context& context, const Check& check) {
  Program& program = context.program;
  if (check.loops.empty()) {
    const TensorId flag = program.define("fails", DType::Bool, {}, {}, check.failure, check.span);
    return {program.load(flag, {}), check.details};
  }
  const auto rest = std::ranges::find_if_not(
      check.loops, [&](const Loop& loop) { return context.is_static(loop); });
  const Loops leading(check.loops.begin(), rest);
  const Compute search = reduction_stage(program, "first_failure", {}, Combine::Min, check.loops,
                                         {{{}, position_in(leading), check.failure}}, check.span);
  program.stages.emplace_back(search);
  Expr position = program.load(search.result, {});
  const Expr has_failed = ne(position, search.init);

  Exprs details = check.details;
  for (auto loop = check.loops.end(); loop-- != rest;) {
    Expr fails = check.failure;
    for (auto inner = check.loops.end(); --inner != loop;)
      fails =
          reduce(Reduction::Max, inner->variable, inner->begin, inner->end, boolean(true), fails);
    const Expr first = reduce(Reduction::Min, loop->variable, loop->begin,
                              select(has_failed, loop->end, loop->begin), fails, loop->variable);
    for (Expr& detail : details) detail = substitute(detail, loop->variable, first);
  }
  Substitution at;
  for (const Loop& loop : std::views::reverse(leading)) {
    at.add(loop.variable, loop.begin + position % loop.extent());
    position = position / loop.extent();
  }
  return {has_failed, at(details)};
}

/// Limits the stages behind `tensors` that are not `done`.
void limit_stages(Program& program, const std::vector<TensorId>& tensors, Limiter& limit,
                  std::set<TensorId>& done) {
  for (const TensorId tensor : tensors) {
    const Stage* stage = program.stage_of(tensor);
    if (stage == nullptr || done.contains(tensor)) continue;
    for (const TensorId result : results_of(*stage)) done.insert(result);
    limit_stages(program, tensors_read(program, *stage), limit, done);
    if (Compute* compute = program.compute_of(tensor)) *compute = limit(*compute);
    if (const auto* scan = std::get_if<Scan>(stage))
      program.stages[stage - program.stages.data()] = limit(*scan);
  }
}

void add_to_report(Failure& failure, Program& program, const Check& check, const Exprs& details,
                   const Expr& is_first) {
  if (std::ssize(details) > kMostDetails) {
    throw Error(
        ErrorKind::Compile,
        "on a GPU, an error's message can show at most " + std::to_string(kMostDetails) + " values",
        check.span);
  }
  if (!failure.report) {
    failure.report.emplace().span = check.span;
    for (const DType dtype : {DType::Int64, DType::Float64})
      failure.records.push_back(program.declare("errors", dtype, {kRecordWords}));
  }
  std::vector<Write>& writes = failure.report->writes;
  for (int k = 0; k < std::ssize(details); ++k) {
    const TensorId record = failure.records[is_float(details[k]->type) ? 1 : 0];
    writes.push_back({record,
                      {word_of_detail(check, k)},
                      cast(program.tensors[record].dtype, details[k]),
                      is_first});
  }
  writes.push_back({failure.records[0], {0}, key_of(check), is_first});
}

}  // namespace

std::int64_t key_of(const Check& check) {
  const Position at = position_of(check.span);
  Fingerprint key;
  for (const char c : check.message + '\n' + Error(check.kind, {}, check.span).what())
    key.absorb(c);
  key.absorb(at.line);
  key.absorb(static_cast<std::uint64_t>(check.kind));
  for (const Expr& detail : check.details) key.absorb(static_cast<std::uint64_t>(detail->type));
  return static_cast<std::int64_t>(key.low >> 2) + 1;
}

std::vector<Scalar> details_in(std::span<const std::int64_t> record, const Check& check) {
  std::vector<Scalar> details;
  for (int k = 0; k < std::ssize(check.details); ++k) {
    const std::int64_t word = record[word_of_detail(check, k)];
    details.push_back({word, std::bit_cast<double>(word)});
  }
  return details;
}

Failure lower_checks(Context& context, const Expr& inherited) {
  Program& program = context.program;
  Failure failure;
  Limiter limit(context, inherited);
  std::set<TensorId> done;
  for (const Check& written : std::exchange(program.checks, {})) {
    limit_stages(program, tensors_read(expressions_of(written)), limit, done);
    const auto [has_failed, details] = find_first(context, limit(written));
    add_to_report(failure, program, written, details, has_failed & ~limit.failed());
    limit.pass(written, has_failed);
  }
  failure.holds = limit.failed();
  if (failure.report) {
    failure.holds = program.load(
        program.define("failed", DType::Bool, {}, {}, failure.holds, failure.report->span), {});
    // The record may be in the host's memory, so a good call does not even read it.
    const Expr is_empty = eq(select(failure.holds, program.load(failure.records[0], {0}), 0), 0);
    for (Write& write : failure.report->writes) write.guard = write.guard & is_empty;
    limit.summarise(failure.holds);
  }
  const std::set<TensorId> checked = done;
  limit_stages(program, program.results, limit, done);
  for (TensorId& result : program.results) {
    if (is_false(failure.holds) || (!checked.contains(result) && program.compute_of(result)))
      continue;
    result = program.define_copy(result, "", program.tensors[result].dtype,
                                 span_of(*program.stage_of(result)));
  }
  return failure;
}

void fill_on_failure(const Program& program, std::span<const TensorId> results, const Expr& failed,
                     std::vector<Task>& tasks) {
  for (Task& task : tasks) {
    Nest* nest = std::get_if<Nest>(&task);
    if (nest == nullptr) continue;
    for (Write& write : nest->writes) {
      if (!contains(results, write.tensor)) continue;
      if (write.combine == Combine::Assign) {
        write.value = select(failed, filler_of(program.tensors[write.tensor].dtype), write.value);
      } else {
        write.guard = write.guard & ~failed;
      }
    }
  }
}

}  // namespace opwright::gpu
