#include "cpu/schedule/work.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "analysis/access.h"
#include "analysis/triangles.h"
#include "analysis/variables.h"
#include "cpu/schedule/describe.h"
#include "ir/evaluate.h"
#include "ir/printer.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

constexpr double kMebibyte = 1 << 20;
/// Less than this is over in about a millisecond, however it runs.
constexpr double kManyIterations = 1 << 20;
constexpr double kLargeTemporary = 16 * kMebibyte;
constexpr double kMostOperationsForByte = 2000;

/// Whether data decides which terms count.
bool is_masked(const TiledProduct& product) {
  return product.fallback && product.fallback->nest.writes[0].guard->reads_memory;
}

/// Measures a program's steps at the sizes of one call.
class Meter {
 public:
  Meter(const Program& program, const Schedule& schedule, std::span<const Scalar> symbols)
      : program_(with_distinct_names(with_storage(program, schedule.storage))),
        schedule_(schedule),
        known_(bind_symbols(program.symbols, symbols)),
        whole_(temporaries_of(program_, schedule.storage, schedule.steps)) {}

  const Program& program() const { return program_; }
  auto temporaries() const { return std::views::keys(whole_); }

  /// Zero, if it is not known before the run.
  double size_of(const Expr& size) {
    const auto is_unknown = [&](const Expr& e) {
      return e->op == Op::Variable && !known_.contains(e);
    };
    if (size->reads_memory || size->has_reduce || std::ranges::any_of(nodes_of(size), is_unknown))
      return 0;
    return std::max(0.0, static_cast<double>(evaluate(size, known_).integer));
  }

  double bytes_in(TensorId id) {
    const Tensor& tensor = program_.tensors[id];
    double bytes = bytes_of(tensor.dtype);
    for (const int axis : tensor.layout) bytes *= size_of(tensor.shape[axis]);
    return bytes;
  }

  StepWork work_of(const Step& step) {
    StepWork work{title_of(step), span_of(step)};
    if (std::holds_alternative<Chunked>(step) || std::holds_alternative<RunCheck>(step))
      return work;
    add_arithmetic(step, 1, work);
    std::set<TensorId> homes;
    for (const auto& tensors : {tensors_read(program_, step), tensors_written(step)}) {
      for (const TensorId tensor : tensors) homes.insert(schedule_.storage.home_of(tensor));
    }
    for (const TensorId home : homes) {
      if (!whole_.contains(home) && !program_.is_result(home) && !contains(program_.inputs, home))
        continue;
      // A table that is looked up need not be read whole.
      const double reached = work.iterations * bytes_of(program_.tensors[home].dtype);
      work.bytes += work.iterations > 0 ? std::min(bytes_in(home), reached) : bytes_in(home);
    }
    return work;
  }

 private:
  double iterations_of(const Loops& loops, const Expr& guard) {
    double count = triangular_terms(guard, loops).empty() ? 1 : 0.5;
    for (const Loop& loop : loops) count *= size_of(canonical(loop.extent()));
    return count;
  }

  void add_arithmetic(const Step& step, double times, StepWork& work) {
    if (const auto* product = std::get_if<TiledProduct>(&step)) {
      const double terms =
          times *
          iterations_of(joined({product->batch, product->rows, product->columns, product->inner}),
                        conjunction(product->bounds));
      work.iterations += terms;
      if (!is_masked(*product)) work.arithmetic += 2 * terms;
    } else if (const auto* parallel = std::get_if<ParallelNest>(&step)) {
      const Nest& nest = parallel->body.nest;
      const double all = times * iterations_of(nest.loops, nest.writes[0].guard);
      work.iterations += all;
      for (const Write& write : nest.writes) {
        if (is_float(write.value->type) && write.combine != Combine::Assign) work.arithmetic += all;
      }
      for (const Expr& e : nodes_of(expressions_of(nest))) {
        if (is_float(e->type) && e->op >= Op::Add)
          work.arithmetic += times * iterations_of(loops_used(nest.loops, e), nest.writes[0].guard);
      }
    }
    const auto* scan = std::get_if<Sequential>(&step);
    if (scan != nullptr) times *= scan->loop.end == kEndless ? 0 : size_of(scan->loop.end);
    for (const Step& inner : steps_within(step)) add_arithmetic(inner, times, work);
  }

  std::string title_of(const Step& step) const {
    std::vector<std::string> names;
    for (const TensorId tensor : tensors_written(step))
      names.push_back(program_.tensors[tensor].name);
    const char* kind = match(
        step, [](const Fill&) { return "fill "; }, [](const Sort&) { return "sort "; },
        [](const Extern&) { return "call "; }, [](const ParallelNest&) { return ""; },
        [](const TiledProduct&) { return "product "; }, [](const RunCheck&) { return "check"; },
        [](const Chunked&) { return "chunks of "; },
        [](const OneOf<Sequential, Recurrence> auto&) { return "recurrence "; });
    return fmt::format("{}{}", kind, fmt::join(names, ", "));
  }

  Span span_of(const Step& step) const {
    return match(
        step,
        [&](const Fill& fill) {
          const Stage* stage = program_.stage_of(fill.tensor);
          return stage == nullptr ? Span{} : opwright::span_of(*stage);
        },
        [](const OneOf<Sort, Extern> auto& stage) { return stage.span; },
        [](const ParallelNest& parallel) { return parallel.body.nest.span; },
        [](const TiledProduct& product) { return product.epilogue.nest.span; },
        [&](const RunCheck& check) { return program_.checks[check.check].span; },
        [](const Sequential& scan) { return scan.loop.span; },
        [&](const OneOf<Chunked, Recurrence> auto& group) {
          const auto scan = std::ranges::find_if(group.steps, [](const Step& inner) {
            return std::holds_alternative<Sequential>(inner);
          });
          return span_of(scan == group.steps.end() ? group.steps.back() : *scan);
        });
  }

  Program program_;
  const Schedule& schedule_;
  ExprMap<Scalar> known_;
  std::map<TensorId, Lifetime> whole_;
};

/// What is amiss with a long step; or nothing.
std::string complaint_of(Meter& meter, const Step& step, const StepWork& work, double given_bytes) {
  if (const auto* recurrence = std::get_if<Recurrence>(&step)) {
    const auto is_long = [&](const Step& inner) {
      const auto* scan = std::get_if<Sequential>(&inner);
      return scan != nullptr && scan->loop.end != kEndless &&
             meter.size_of(scan->loop.end) >= kManyIterations;
    };
    const auto is_single = [&](const Loop& row) { return meter.size_of(row.end) == 1; };
    const bool is_serial = std::ranges::all_of(recurrence->rows, is_single) &&
                           std::ranges::any_of(recurrence->steps, is_long);
    return is_serial
               ? "takes its many steps one by one, with no independent rows to run side by side"
               : "";
  }
  const auto* parallel = std::get_if<ParallelNest>(&step);
  if (parallel == nullptr) return "";
  const VectorNest& plan = parallel->body;
  if (!plan.axis)
    return "runs without vectors, as its loops bound each other or order its assignments";
  if (parallel->parallel_loops.empty() && parallel->reduction_loops.empty() && !parallel->band_axis)
    return "runs on one thread, as every iteration may assign the same element";
  const double length = meter.size_of(canonical(plan.nest.loop_of(plan.axis).extent()));
  if (length > 0 && 4 * length <= plan.lanes)
    return fmt::format("fills {:.0f} of {} lanes, as its vectors run along a short loop", length,
                       plan.lanes);
  if (work.arithmetic > kMostOperationsForByte * given_bytes)
    return fmt::format(
        "makes {:.1e} operations, {:.0f} for each byte of the inputs and results, and is no matrix "
        "product",
        work.arithmetic, work.arithmetic / given_bytes);
  return "";
}

}  // namespace

std::vector<const Step*> timed_steps(const Schedule& schedule) {
  std::vector<const Step*> steps;
  for (const Step& step : schedule.steps) {
    steps.push_back(&step);
    if (!std::holds_alternative<Chunked>(step)) continue;
    for (const Step& inner : steps_within(step)) steps.push_back(&inner);
  }
  return steps;
}

std::vector<StepWork> work_of(const Program& program, const Schedule& schedule,
                              std::span<const Scalar> symbols) {
  Meter meter(program, schedule, symbols);
  return mapped(timed_steps(schedule), [&](const Step* step) { return meter.work_of(*step); });
}

std::string describe_warnings(const Program& program, const Schedule& schedule,
                              std::span<const Scalar> symbols) {
  Meter meter(program, schedule, symbols);
  double given_bytes = 1;
  for (const std::vector<TensorId>* tensors : {&program.inputs, &program.results}) {
    for (const TensorId tensor : *tensors) given_bytes += meter.bytes_in(tensor);
  }
  std::string text;
  const auto warn = [&](const std::string& name, const Span& span, const std::string& cause) {
    text += fmt::format("  warning: {}{} {}\n", name, place_of(span), cause);
  };
  for (const Step* step : timed_steps(schedule)) {
    const StepWork work = meter.work_of(*step);
    const std::string cause =
        work.iterations < kManyIterations ? "" : complaint_of(meter, *step, work, given_bytes);
    if (!cause.empty()) warn(work.title, work.span, cause);
  }
  for (const TensorId tensor : meter.temporaries()) {
    const double bytes = meter.bytes_in(tensor);
    if (bytes < std::max(kLargeTemporary, 4 * given_bytes)) continue;
    const Stage* stage = meter.program().stage_of(tensor);
    warn(meter.program().tensors[tensor].name, stage == nullptr ? Span{} : span_of(*stage),
         fmt::format("exists whole, and takes {:.0f} MiB: {:.0f} times the inputs and results",
                     bytes / kMebibyte, bytes / given_bytes));
  }
  return text;
}

}  // namespace opwright
