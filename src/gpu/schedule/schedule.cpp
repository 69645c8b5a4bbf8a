#include "gpu/schedule/schedule.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <string_view>

#include "gpu/schedule/recurrence.h"

namespace opwright::gpu {
namespace {

std::string place_of(const Span& span, std::string_view gap) {
  const Position at = position_of(span);
  if (at.line == 0) return "";
  return fmt::format("{}({}:{})", gap, at.file.substr(at.file.rfind('/') + 1), at.line);
}

std::string described(const Axis& axis) {
  std::vector<std::string> names;
  for (const Loop& loop : axis.loops) names.push_back(loop.variable->name);
  std::string text = fmt::to_string(fmt::join(names, "*"));
  if (axis.dimension == Dimension::None) return text;
  return fmt::format("{} {} {}", text, axis.is_whole ? "in one block of" : "by", axis.block);
}

std::string described(const Program& program, const Nest& nest) {
  std::vector<std::string> targets;
  for (const Write& write : nest.writes) {
    std::string target = program.tensors[write.tensor].name;
    if (write.combine != Combine::Assign && write.is_atomic) target += " (atomic)";
    if (!write.reaches_memory) target += " (in registers)";
    if (!contains(targets, target)) targets.push_back(target);
  }
  const std::string place = place_of(nest.span, "  ");
  return fmt::format("{}{}{}", nest.product ? "product into " : "", fmt::join(targets, ", "),
                     place);
}

std::string described(const Program& program, const Group& group, const Scope& scope, int depth) {
  const std::string indent(2 * static_cast<std::size_t>(depth), ' ');
  if (scope.nest >= 0) return indent + described(program, group.nests[scope.nest]) + "\n";
  std::vector axes = mapped(scope.axes, [&](const Axis& axis) { return described(axis); });
  if (depth == 0 && group.parts) axes.emplace_back("parts");
  if (axes.empty()) axes.emplace_back("one program");
  std::string text = fmt::format("{}{} {}{}\n", indent, depth == 0 ? "grid:" : "for",
                                 fmt::join(axes, ", "), scope.is_spread ? ", over the parts" : "");
  for (const Scope& child : scope.children) text += described(program, group, child, depth + 1);
  return text;
}

std::string described(const Program& program, const std::vector<Phase>& phases, int depth) {
  const std::string indent(2 * static_cast<std::size_t>(depth), ' ');
  std::string text;
  for (const Phase& phase : phases) {
    text += match(
        phase,
        [&](const Job& job) {
          return described(program, job.group, job.group.root.children[0], depth);
        },
        [&](const Barrier&) { return indent + "barrier\n"; },
        [&](const StepLoop& steps) {
          return fmt::format("{}sequential over {}{}{}, as {}{}\n{}", indent,
                             steps.loop.variable->name, place_of(steps.loop.span, " "),
                             steps.reversed ? ", in reverse" : "", steps.reason,
                             place_of(steps.cause, " "), described(program, steps.body, depth + 1));
        });
  }
  return text;
}

}  // namespace

Expr blocks_of(const Axis& axis) {
  if (axis.is_whole) return 1;
  return axis.block == 1 ? iterations_of(axis.loops)
                         : (iterations_of(axis.loops) + (axis.block - 1)) / axis.block;
}

std::vector<int> nests_in(const Scope& scope) {
  if (scope.nest >= 0) return {scope.nest};
  std::vector<int> all;
  for (const Scope& child : scope.children) append(all, nests_in(child));
  return all;
}

Exprs walkers_in(const Scope& scope, const std::function<bool(const Axis&)>& test) {
  Exprs found = mapped(filtered(scope.axes, test), [](auto& a) { return a.loops.back().variable; });
  for (const Scope& child : scope.children) append(found, walkers_in(child, test));
  return found;
}

bool has_product(const Group& group) {
  return std::ranges::any_of(group.nests,
                             [](const Nest& nest) { return nest.product.has_value(); });
}

Expr programs_of(const Group& group) {
  Expr count = group.parts ? group.parts : 1;
  for (const Axis& axis : group.root.axes) count = count * blocks_of(axis);
  return count;
}

std::string describe(const Program& program, const Kernel& kernel) {
  if (const Recurrence* scan = kernel.recurrence.get())
    return described(program, scan->grid, scan->grid.root, 0) + described(program, scan->phases, 1);
  std::string text;
  for (const Group& group : kernel.groups) text += described(program, group, group.root, 0);
  return text;
}

}  // namespace opwright::gpu
