#include "gpu/plan/planner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <map>
#include <ranges>

#include "gpu/plan/measure.h"
#include "gpu/plan/pad_steps.h"
#include "gpu/schedule/checks.h"
#include "gpu/triton/module.h"
#include "ir/evaluate.h"
#include "support/dump.h"
#include "support/locks.h"

namespace opwright::gpu {
namespace {

constexpr std::size_t kMostClasses = 64;

/// By `key_of`. An error may be read long after its plan is gone, or as the process exits.
std::map<std::int64_t, Check>& known_checks() {
  static auto& checks = *new std::map<std::int64_t, Check>;
  return checks;
}

void remember(const Check& check) {
  Check message{.kind = check.kind, .message = check.message, .span = check.span};
  for (const Expr& detail : check.details) message.details.push_back(number(detail->type, 0));
  const std::int64_t key = key_of(check);
  const auto tables = lock_tables();
  known_checks().try_emplace(key, std::move(message));
}

/// Works out a schedule's formulas for one call.
class Instance {
 public:
  Instance(const Schedule& schedule, std::span<const Scalar> values)
      : schedule_(schedule), known_(bind_symbols(schedule.program.symbols, values)) {}

  Plan planned(const Module& module, std::span<const std::string> descriptions) && {
    for (const Check& check : schedule_.host_checks) make(check);
    for (const TensorId result : schedule_.program.results) plan_.results.push_back(buffer(result));
    std::size_t kernels = 0;
    for (const Step& step : schedule_.steps) {
      plan_.steps.push_back(match(
          step,
          [&](const Kernel&) {
            ++kernels;
            return launch(module.entries[kernels - 1], descriptions[kernels - 1]);
          },
          [&](const Sort& sort) {
            return Plan::Step{HostSort{sort.descending}, {buffer(sort.keys), buffer(sort.result)}};
          },
          [&](const LibraryProduct& call) { return product(call); }));
    }
    free_temporaries();
    return std::move(plan_);
  }

 private:
  void make(const Check& check) {
    if (evaluate(check.failure, known_).integer == 0) return;
    throw error_of(check, mapped(check.details, [&](auto& e) { return evaluate(e, known_); }));
  }

  std::vector<std::int64_t> sizes(const Exprs& formulas) {
    return mapped(formulas, [&](const Expr& size) { return evaluate_size(size, known_); });
  }

  int buffer(TensorId id) {
    const auto [entry, is_new] = buffers_.try_emplace(id, plan_.buffers.size());
    if (!is_new) return entry->second;
    const Program& program = schedule_.program;
    const Tensor& tensor = program.tensors[id];
    Buffer made{Buffer::Role::New, tensor.dtype, sizes(tensor.shape), 0, tensor.contents};
    if (const auto input = std::ranges::find(program.inputs, id); input != program.inputs.end()) {
      made.role = Buffer::Role::Operand;
      made.detail = input - program.inputs.begin();
    } else if (contains(schedule_.records, id)) {
      made.role = Buffer::Role::Errors;
    } else if (tensor.contents) {
      made.role = Buffer::Role::Table;
    } else {
      dense_bytes(made.dtype, made.shape);  // Throws if they overflow.
    }
    plan_.buffers.push_back(std::move(made));
    return entry->second;
  }

  Plan::Step launch(const Entry& entry, const std::string& description) {
    Launch made{entry.name, evaluate_size(entry.programs, known_), {}, entry.warps, entry.stages,
                description};
    if (made.programs > INT32_MAX)
      throw Error(ErrorKind::Memory, "the op needs more programs than a GPU can launch at once");
    std::vector<int> buffers;
    for (const Parameter& parameter : entry.parameters) {
      if (!parameter.scalar) {
        buffers.push_back(buffer(parameter.tensor));
        continue;
      }
      const Scalar value = evaluate(parameter.scalar, known_);
      const DType type = parameter.scalar->type;
      made.scalars.push_back(type == DType::Float64 ? std::bit_cast<std::int64_t>(value.real)
                             : type == DType::Float32
                                 ? std::bit_cast<std::int32_t>(static_cast<float>(value.real))
                                 : value.integer);
    }
    return {std::move(made), std::move(buffers)};
  }

  Plan::Step product(const LibraryProduct& call) {
    HostProduct made;
    std::vector<int> buffers;
    for (const LibraryProduct::View& view : call.views) {
      made.views.at(buffers.size()) = {sizes(view.shape), sizes(view.strides)};
      buffers.push_back(buffer(view.tensor));
    }
    return {std::move(made), std::move(buffers)};
  }

  void free_temporaries() {
    std::vector<int> live = plan_.results;
    for (auto& step : std::views::reverse(plan_.steps)) {
      for (const int each : step.buffers) {
        if (plan_.buffers[each].role != Buffer::Role::New || contains(live, each)) continue;
        live.push_back(each);
        step.freed.push_back(each);
      }
    }
  }

  const Schedule& schedule_;
  ExprMap<Scalar> known_;
  std::map<TensorId, int> buffers_;
  Plan plan_;
};

}  // namespace

struct Planner::SizeClass {
  Schedule schedule;
  Module module;
  std::vector<std::string> descriptions;
  Exprs conditions;
  bool measures = false;
};

Plan Planner::plan(std::span<const Scalar> values) const {
  std::shared_ptr<const SizeClass> own = find(values);
  if (!own) {
    const CompileLock compiling(this, {});
    own = find(values);
    if (!own) {
      own = make(values);
      const auto tables = lock_tables();
      if (classes_.size() == kMostClasses) classes_.erase(classes_.begin());
      classes_.push_back(own);
    }
  }
  Plan plan = Instance(own->schedule, values).planned(own->module, own->descriptions);
  plan.source = {own, &own->module.source};
  plan.measures = own->measures;
  return plan;
}

std::shared_ptr<const Planner::SizeClass> Planner::find(std::span<const Scalar> values) const {
  auto tables = lock_tables();
  const std::vector<std::shared_ptr<const SizeClass>> classes = classes_;
  tables.unlock();
  for (const auto& each : classes) {
    const std::vector<Symbol>& symbols = each->schedule.program.symbols;
    if (symbols.size() != values.size()) continue;
    ExprMap<Scalar> known = bind_symbols(symbols, values);
    const auto holds = [&](const Expr& e) { return evaluate(e, known).integer != 0; };
    if (std::ranges::all_of(each->conditions, holds)) return each;
  }
  return nullptr;
}

std::shared_ptr<const Planner::SizeClass> Planner::make(std::span<const Scalar> values) const {
  Measured part = up_to_next_size(pad_steps(program_), values.size());
  Specialisation sizes(part.program.symbols, values);
  const bool drops_flag = part.measures && flag_ == FailureFlag::Returned;
  auto made = std::make_shared<SizeClass>(SizeClass{choose_schedule(
      std::move(part.program), sizes, settings_, drops_flag ? FailureFlag::None : flag_)});
  for (const Step& step : made->schedule.steps) {
    if (const auto* kernel = std::get_if<Kernel>(&step))
      made->descriptions.push_back(describe(made->schedule.program, *kernel));
  }
  made->module = write_module(made->schedule, sizes, settings_);
  if (is_dumping()) {
    dump("kernels.txt", fmt::to_string(fmt::join(made->descriptions, "\n")));
    dump("kernels.py", made->module.source);
  }
  made->conditions = sizes.conditions();
  made->measures = part.measures;
  std::ranges::for_each(made->schedule.device_checks, remember);
  return made;
}

Error error_in(std::span<const std::int64_t> record) {
  const auto tables = lock_tables();
  const auto check =
      std::ssize(record) == kRecordWords ? known_checks().find(record[0]) : known_checks().end();
  if (check == known_checks().end())
    return {ErrorKind::Value, "this is no record of an error on a GPU"};
  return error_of(check->second, details_in(record, check->second));
}

}  // namespace opwright::gpu
