#include "transform/gather_reads.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "analysis/access.h"
#include "analysis/chains.h"
#include "analysis/variables.h"
#include "ir/scan.h"
#include "transform/materialise.h"

namespace opwright {
namespace {

/// The same as `materialise`, for loops with any bounds.
Expr materialise_ragged(Program& program, const std::string& name, const Loops& loops,
                        const Expr& value, const Span& span) {
  Exprs shape;
  Exprs index;
  for (const Loop& loop : loops) {
    Expr size = maximum(loop.extent(), 0);
    if (!is_static(loop, loops)) {
      size = program.load(program.define("extent", DType::Int64, {}, 0, Combine::Max,
                                         loops_behind(loops, {size}), {{{}, size}}, span),
                          {});
    }
    shape.push_back(size);
    index.push_back(loop.variable - loop.begin);
  }
  const TensorId result = program.define(name, value->type, shape, like(value, 0), Combine::Assign,
                                         loops, {{index, value}}, span);
  return program.load(result, index);
}

/// Gathers from the expressions that stand within one set of loops.
class Gatherer {
 public:
  Gatherer(Program& program, const std::set<TensorId>& tensors, Loops loops, const Span& span)
      : program_(program), tensors_(tensors), loops_(std::move(loops)), span_(span) {}

  Expr operator()(const Expr& e) {
    if (!e->reads_memory) return e;
    if (const auto found = done_.find(e); found != done_.end()) return found->second;
    return done_[e] = e->op == Op::Reduce ? reduction(e) : operation(e);
  }

  /// Gathers from the bounds of a loop, and goes into it.
  Loop enter(Loop loop) {
    loop.begin = (*this)(loop.begin);
    loop.end = (*this)(loop.end);
    return loops_.emplace_back(std::move(loop));
  }

 private:
  Expr operation(const Expr& e) {
    Exprs args = mapped(e->args, *this);
    Expr result = with_args(e, std::move(args));
    if (!tensors_.contains(result->tensor)) return result;
    const Loops own = in_order_of(result->args, loops_used(loops_, result));
    const std::string name = program_.tensors[e->tensor].name + "_read";
    if (are_static(own, loops_)) return materialise(program_, name, own, result, span_);
    return materialise_ragged(program_, name, loops_behind(loops_, {result}), result, span_);
  }

  Expr reduction(const Expr& e) {
    Gatherer inner = *this;
    const Loop loop = inner.enter({variable(e[0]->name), e[1], e[2], span_});
    Substitution rename(e[0], loop.variable);
    return with_args(
        e, {loop.variable, loop.begin, loop.end, inner(rename(e[3])), inner(rename(e[4]))});
  }

  Program& program_;
  const std::set<TensorId>& tensors_;
  Loops loops_;
  const Span& span_;
  ExprMap<Expr> done_;
};

/// Whether it changed anything.
bool gather_stale(Program& program, Scan& scan) {
  const std::set<TensorId> chained = chained_tensors(scan);
  Program body = body_of(program, scan);
  std::set<TensorId> stale;
  for (std::size_t i = 0; i < scan.body.size(); ++i) {
    const Stage& stage = scan.body[i];
    const auto is_chained = [&](TensorId tensor) { return chained.contains(tensor); };
    std::vector<TensorId> overwritten;
    if (std::ranges::any_of(results_of(stage), is_chained))
      std::ranges::copy_if(starts_of(stage), std::back_inserter(overwritten), is_chained);
    if (const auto* compute = std::get_if<Compute>(&stage)) {
      std::set<TensorId> lost = stale;
      for (const TensorId source : overwritten) {
        if (!may_overwrite(program, scan, *compute, source)) lost.insert(source);
      }
      const auto is_lost = [&](TensorId tensor) { return lost.contains(tensor); };
      if (std::ranges::any_of(tensors_read(program, stage), is_lost)) {
        Compute gathered = gather_loads(body, *compute, lost);
        body.stages[i] = std::move(gathered);
      }
    }
    stale.insert(overwritten.begin(), overwritten.end());
  }
  const bool changed = body.stages.size() > scan.body.size();
  set_body(program, scan, std::move(body));
  return changed;
}

}  // namespace

Compute gather_loads(Program& program, Compute stage, const std::set<TensorId>& tensors) {
  const Span span = stage.span;
  if (start_of(stage) < 0)
    stage.init = Gatherer(program, tensors, axis_loops(program, stage), span)(stage.init);
  Gatherer gather(program, tensors, {}, span);
  Loops loops;
  for (const Loop& loop : std::exchange(stage.loops, {})) loops.push_back(gather.enter(loop));
  stage = map_updates(std::move(stage), std::ref(gather));
  stage.loops = std::move(loops);
  return stage;
}

Program gather_stale_reads(Program program) {
  // The order of the new stages may leave other loads stale, though seldom.
  constexpr int kMostRounds = 3;
  for (int round = 0; round < kMostRounds && has_scans(program); ++round) {
    bool changed = false;
    rewrite_each<Scan>(program, [&](Scan& scan) { changed |= gather_stale(program, scan); });
    if (!changed) break;
    program = prune(std::move(program));
  }
  return program;
}

}  // namespace opwright
