#include "elaborate/elaborate.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>

#include "elaborate/growing_lists.h"
#include "elaborate/identity.h"
#include "elaborate/interface.h"
#include "ir/verifier.h"
#include "syntax/parser.h"

namespace opwright {

class Module {
 public:
  syntax::Tree tree;
  std::vector<Signature> ops;
};

namespace {

using elaboration::Context;
using elaboration::Evaluator;
using elaboration::Frame;
using elaboration::Function;
using elaboration::LoopSite;
using elaboration::Plan;

/// Runs `attempt` on a fresh evaluator, until one gets through with the plan as it stands.
template <typename Attempt>
auto follow_plan(const Program& start, Specialisation& sizes, Plan& plan, const Attempt& attempt) {
  for (;;) {
    Context context(start, sizes, plan);
    Evaluator evaluator(context);
    try {
      return attempt(evaluator);
    } catch (const elaboration::Replan&) {
      continue;
    } catch (const elaboration::Unreachable&) {
      const Span span =
          context.program.checks.empty() ? Span() : context.program.checks.back().span;
      const elaboration::Override<elaboration::Place> place(context.place, {&span});
      context.fail(ErrorKind::Value, "every way through the op raises an error");
    }
  }
}

/// The state of a scan is known only at run time, and keeps its shape. Text that needs more of it
/// gets a second chance, with each sequential loop unrolled that can be.
template <typename Attempt>
auto until_planned(const Program& start, Specialisation& sizes, const Attempt& attempt) {
  Plan plan;
  std::optional<Error> first;
  for (std::set<LoopSite> tried;;) {
    try {
      return follow_plan(start, sizes, plan, attempt);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Internal) throw;
      if (!first || error.kind() != ErrorKind::Compile) first = error;
      const std::size_t before = tried.size();
      for (const LoopSite& site : plan.sequential | std::views::keys) {
        if (tried.insert(site).second) plan.unrolled.insert(site);
      }
      if (tried.size() == before) throw Error(*first);
      plan.widened.clear();
    }
  }
}

/// The ops that a module defines and still has under their own names, in order.
std::vector<const Function*> ops_in(const Frame& module) {
  std::vector<const Function*> ops;
  for (const auto& [name, value] : module.variables) {
    const Function* const* function = value.as<const Function*>();
    if (function != nullptr && (*function)->is_op && (*function)->scope == &module &&
        (*function)->tree->text == name) {
      ops.push_back(*function);
    }
  }
  std::ranges::sort(ops, {}, [](const Function* op) { return op->tree->span.begin; });
  return ops;
}

const Function& op_named(Evaluator& evaluator, const Module& module, std::string_view name) {
  const std::vector<const Function*> ops = ops_in(*evaluator.run_module(module.tree, false));
  const auto found =
      std::ranges::find_if(ops, [&](const Function* op) { return op->tree->text == name; });
  expect(found != ops.end(), "a name does not match any op");
  return **found;
}

/// Where an op returns, as far as its text tells.
const Span& return_of(const Function& op) {
  const std::vector<syntax::Tree>& body = (*op.tree)[1].parts;
  return !body.empty() && body.back().is(syntax::Kind::Return) ? body.back().span : op.tree->span;
}

}  // namespace

std::shared_ptr<const Module> load_module(Source source) {
  const auto module = std::make_shared<Module>();
  module->tree = syntax::parse_module(std::make_shared<const Source>(std::move(source)));
  Specialisation no_sizes({}, {});
  module->ops = until_planned({}, no_sizes, [&](Evaluator& evaluator) {
    std::vector<Signature> signatures;
    for (const Function* op : ops_in(*evaluator.run_module(module->tree, false))) {
      signatures.push_back(signature_of(evaluator, *op));
    }
    return signatures;
  });
  return module;
}

const std::vector<Signature>& ops_of(const Module& module) {
  return module.ops;
}

Fingerprint identity_of(const Module& module, std::string_view op) {
  Specialisation no_sizes({}, {});
  return until_planned({}, no_sizes, [&](Evaluator& evaluator) {
    return identity_of(evaluator, op_named(evaluator, module, op));
  });
}

Elaboration elaborate(const Module& module, std::string_view op, const Program& program,
                      const std::vector<Binding>& bindings, Specialisation& sizes) {
  return until_planned(program, sizes, [&](Evaluator& evaluator) {
    Context& context = evaluator.context;
    const Function& function = op_named(evaluator, module, op);
    expect(bindings.size() == function.defaults.size(), "a call does not match its op");

    context.place = {&function.tree->span};
    elaboration::Values arguments;
    for (const Binding& binding : bindings) arguments.push_back(argument_of(context, binding));
    const elaboration::Value returned = evaluator.apply(function, arguments);
    context.place = {&return_of(function)};
    const bool is_tuple = add_results(context, returned);

    settle_capacities(context);
    Elaboration result{prune(std::move(context.program)), is_tuple};
    verify(result.program);
    return result;
  });
}

}  // namespace opwright
