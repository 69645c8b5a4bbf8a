#include <algorithm>
#include <ranges>

#include "gpu/schedule/checks.h"
#include "gpu/schedule/fusion.h"
#include "gpu/schedule/gather_scatters.h"
#include "gpu/schedule/lower_stages.h"
#include "gpu/schedule/schedule.h"

namespace opwright::gpu {
namespace {

/// Takes off the checks that come first and need nothing but symbols.
std::vector<Check> take_host_checks(const Context& context) {
  std::vector<Check>& checks = context.program.checks;
  const auto rest = std::ranges::find_if_not(checks, [&](const Check& check) {
    return check.loops.empty() && std::ranges::all_of(expressions_of(check), [&](const Expr& e) {
             return context.sizes.knows(e);
           });
  });
  std::vector<Check> taken(checks.begin(), rest);
  checks.erase(checks.begin(), rest);
  return taken;
}

}  // namespace

Schedule choose_schedule(Program program, Specialisation& sizes, const Settings& settings,
                         FailureFlag flag) {
  Schedule schedule{gather_scatters(std::move(program))};
  Program& own = schedule.program;
  Context context{own, sizes, settings};
  schedule.host_checks = take_host_checks(context);
  schedule.device_checks = own.checks;
  const Failure failure = lower_checks(
      context, flag == FailureFlag::Taken ? own.load(own.inputs.back(), {}) : boolean(false));
  schedule.records = failure.records;
  const std::vector<TensorId> filled =
      is_false(failure.holds) ? std::vector<TensorId>() : own.results;
  if (flag == FailureFlag::Returned)
    own.results.push_back(own.define("failed", DType::Bool, {}, {}, failure.holds, {}));

  // What the report reads counts as a result while the stages are lowered. It comes first, so that
  // the checks precede every write that they may fill.
  const std::vector<TensorId> results = own.results;
  const std::vector<TensorId> reported =
      failure.report ? reads_of(*failure.report) : std::vector<TensorId>();
  own.results.insert(own.results.begin(), reported.begin(), reported.end());
  own = prune(std::move(own));
  std::vector<Task> tasks = lower_stages(context, filled);
  own.results = results;
  fill_on_failure(own, filled, failure.holds, tasks);
  if (failure.report) {
    const auto last_check = std::ranges::find_if(std::views::reverse(tasks), [&](const Task& task) {
      const std::vector<TensorId> written = writes_of(task);
      return std::ranges::find_first_of(written, reported) != written.end();
    });
    tasks.emplace(last_check.base(), *failure.report);
  }
  schedule.steps = fuse(context, std::move(tasks));
  own.stages.clear();
  return schedule;
}

}  // namespace opwright::gpu
