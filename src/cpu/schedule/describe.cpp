#include "cpu/schedule/describe.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/evaluate.h"
#include "ir/printer.h"

namespace opwright {
namespace {

std::string names_of(const Exprs& variables, VariableNames& names) {
  const std::vector list = mapped(variables, [&](const Expr& variable) { return names(variable); });
  return fmt::format("{}", fmt::join(list, ", "));
}

std::string names_of(const Loops& loops, VariableNames& names) {
  return names_of(variables_of(loops), names);
}

std::string indented(const std::string& text, std::string_view margin) {
  std::string result;
  for (const char c : text) {
    if (result.empty() || result.back() == '\n') result += margin;
    result += c;
  }
  return result;
}

std::string loops_of(const VectorNest& plan, VariableNames& names) {
  if (plan.nest.loops.empty()) return "one element";
  const std::string order = fmt::format("loops {}; ", names_of(plan.nest.loops, names));
  if (!plan.axis) {
    return order +
           "scalar, as each loop either sets the bounds of another, or orders assignments that may "
           "collide" +
           place_of(plan.nest.span);
  }
  return fmt::format(
      "{}vector along {}, {} x {} lanes{}", order, names(plan.axis), plan.unroll, plan.lanes,
      plan.jammed ? fmt::format(", for {} of {} at once{}", plan.jam, names(plan.jammed),
                                plan.transposes_reads ? ", transposed in registers" : "")
                  : "");
}

std::string threads_of(const ParallelNest& parallel, VariableNames& names) {
  std::vector<std::string> ways;
  if (!parallel.parallel_loops.empty())
    ways.push_back("over " + names_of(parallel.parallel_loops, names));
  if (!parallel.reduction_loops.empty())
    ways.push_back("by partial results over " + names_of(parallel.reduction_loops, names));
  if (parallel.band_axis) ways.push_back(fmt::format("by bands of axis {}", *parallel.band_axis));
  if (!ways.empty()) return fmt::format("parallel {}", fmt::join(ways, ", and "));
  return "serial, as every iteration may assign the same element" +
         place_of(parallel.body.nest.span);
}

std::string details_of(const TiledProduct& product, VariableNames& names) {
  std::string text = fmt::format(
      "    matrix product: rows {}; columns {}; summed {}{}\n", names_of(product.rows, names),
      names_of(product.columns, names), names_of(product.inner, names),
      product.batch.empty() ? "" : "; batch " + names_of(product.batch, names));
  text += fmt::format("    left operand, fused per tile: {}\n", loops_of(product.left.pack, names));
  text +=
      fmt::format("    right operand, fused per tile: {}\n", loops_of(product.right.pack, names));
  text += fmt::format("    sums, in registers and then written out: {}\n",
                      loops_of(product.epilogue, names));
  return text + "    parallel over tiles, and by partial results where those are few\n";
}

std::string details_of(const ParallelNest& parallel, VariableNames& names) {
  if (parallel.body.nest.loops.empty()) return "    one element\n";
  if (parallel.runs_in_task) return fmt::format("    {}\n", loops_of(parallel.body, names));
  return fmt::format("    {}\n    {}\n", loops_of(parallel.body, names),
                     threads_of(parallel, names));
}

std::string details_of(const Step& step, VariableNames& names) {
  using Text = std::string;
  return match(
      step, [](const Fill&) { return Text("    filled, in parallel\n"); },
      [](const Sort&) { return Text("    sorted by the runtime, parallel over rows\n"); },
      [](const Extern&) { return Text("    called on the caller's thread\n"); },
      [&](const ParallelNest& parallel) { return details_of(parallel, names); },
      [&](const TiledProduct& product) { return details_of(product, names); },
      [](const OneOf<RunCheck, Chunked, Sequential, Recurrence> auto&) { return Text(); });
}

/// Whether the step makes only the start of a stage, whose text is shown with its updates.
bool only_starts(const Compute& stage, const Step& step) {
  const auto* parallel = std::get_if<ParallelNest>(&step);
  if (parallel == nullptr) return std::holds_alternative<Fill>(step) && !stage.is_pointwise();
  return parallel->body.nest.writes[0].combine != stage.combine && !stage.is_pointwise();
}

std::string heading_of(const Program& program, const costs::Grains& grains,
                       const Chunked& chunked) {
  std::vector<std::string> transient;
  std::vector<std::string> summed;
  for (const auto& [tensor, produced] : chunked.produced) {
    if (produced.is_transient) transient.push_back(program.tensors[tensor].name);
    if (produced.own_axes() != produced.axes) summed.push_back(program.tensors[tensor].name);
  }
  VariableNames names;
  return fmt::format(
      "  fused for each chunk of {}, of about {} bytes{}, with chunks in parallel{}{}:\n",
      names_of(chunked.variables.back(), names), grains.own_chunk_bytes,
      chunked.fewest_rows > 1 ? fmt::format(" or {} rows", chunked.fewest_rows) : "",
      summed.empty() ? "" : fmt::format("; summed across chunks: {}", fmt::join(summed, ", ")),
      transient.empty() ? "" : fmt::format("; never whole: {}", fmt::join(transient, ", ")));
}

std::string heading_of(const Program& program, const Recurrence& recurrence) {
  if (recurrence.rows.empty()) return "  recurrence, whose rows are not independent:\n";
  std::vector<std::string> sizes;
  for (const Loop& row : recurrence.rows) sizes.push_back(to_string(program, row.end));
  return fmt::format("  recurrence, with its {} rows in parallel:\n", fmt::join(sizes, " x "));
}

std::string heading_of(const Sequential& scan) {
  return fmt::format("  sequential over {}{}{}, as {}{}:\n", scan.loop.variable->name,
                     place_of(scan.loop.span), scan.reversed ? ", in reverse" : "", scan.reason,
                     place_of(scan.cause));
}

/// The stage that defines a tensor, within a scan or not.
const Stage* definition_of(const Program& program, TensorId tensor) {
  const Stage* found = nullptr;
  for_each_stage(program.stages, [&](const Stage& stage, const Loops& /*steps*/) {
    if (!std::holds_alternative<Scan>(stage) && defines(stage, tensor)) found = &stage;
  });
  return found;
}

std::string describe(const Program& program, const costs::Grains& grains, const Step& step) {
  if (const auto* check = std::get_if<RunCheck>(&step))
    return fmt::format("  check{}\n", place_of(program.checks[check->check].span));
  std::string text;
  for (const Step& inner : steps_within(step)) text += describe(program, grains, inner);
  if (const auto* chunked = std::get_if<Chunked>(&step))
    return heading_of(program, grains, *chunked) + indented(text, "  ");
  if (const auto* recurrence = std::get_if<Recurrence>(&step))
    return heading_of(program, *recurrence) + indented(text, "  ");
  if (const auto* scan = std::get_if<Sequential>(&step))
    return heading_of(*scan) + indented(text, "  ");
  VariableNames names;
  const std::string details = details_of(step, names);
  for (const TensorId tensor : tensors_written(step)) {
    const Stage* stage = definition_of(program, tensor);
    text += fmt::format("  {} {}{}\n", text.empty() ? "stage" : "fused with",
                        program.tensors[tensor].name,
                        stage == nullptr ? "" : place_of(span_of(*stage)));
    const Compute* compute = std::get_if<Compute>(stage);
    if (stage != nullptr && (compute == nullptr || !only_starts(*compute, step)))
      text += indented(to_string(program, *stage, names), "    | ");
  }
  return text + details;
}

}  // namespace

std::string place_of(const Span& span) {
  const Position position = position_of(span);
  return position.line == 0 ? "" : fmt::format(" ({}:{})", position.file, position.line);
}

std::string describe(const Program& program, const Schedule& schedule) {
  const Program named = with_distinct_names(with_storage(program, schedule.storage));
  std::string text;
  for (const Step& step : schedule.steps) text += describe(named, schedule.target.grains, step);
  return text;
}

std::string describe_scratch(const Program& program, const Schedule& schedule,
                             std::span<const Scalar> symbols) {
  const Program stored = with_storage(program, schedule.storage);
  ExprMap<Scalar> known = bind_symbols(program.symbols, symbols);
  std::vector<double> live(schedule.steps.size() + 1);
  bool depends_on_data = false;
  for (const auto& [id, lifetime] : temporaries_of(stored, schedule.storage, schedule.steps)) {
    const Tensor& tensor = stored.tensors[id];
    double bytes = bytes_of(tensor.dtype);
    for (const Expr& size : tensor.shape) {
      depends_on_data |= size->reads_memory;
      bytes *= size->reads_memory
                   ? 0
                   : std::max(0.0, static_cast<double>(evaluate(size, known).integer));
    }
    for (std::size_t step = lifetime.first; step <= lifetime.last; ++step) live[step] += bytes;
  }

  return fmt::format(
      "  scratch: {:.0f} bytes of whole temporaries{}, besides chunks, tiles and partial results\n",
      std::ranges::max(live), depends_on_data ? ", and some whose sizes come from data" : "");
}

}  // namespace opwright
