#include "ir/scan.h"

#include <algorithm>
#include <set>
#include <utility>

namespace opwright {

Program body_of(const Program& program, const Scan& scan) {
  Program body{.symbols = program.symbols,
               .tensors = program.tensors,
               .stages = scan.body,
               .assumptions = program.assumptions,
               .has_modest_arithmetic = program.has_modest_arithmetic,
               .sites = program.sites,
               .steps = program.steps};
  body.steps.push_back(scan.loop());
  std::set<TensorId> known;
  for (const Carry& carry : scan.carries) {
    body.inputs.push_back(carry.previous);
    body.results.push_back(carry.next);
    known.insert(carry.previous);
  }
  for (const Stage& stage : scan.body) {
    for (const TensorId tensor : tensors_defined(stage)) known.insert(tensor);
  }
  for (const GradientRule& rule : program.gradient_rules) {
    if (known.contains(rule.results.front())) body.gradient_rules.push_back(rule);
  }
  for (const Stage& stage : scan.body) {
    for (const TensorId tensor : tensors_read(program, stage)) {
      if (!program.tensors[tensor].contents && known.insert(tensor).second)
        body.inputs.push_back(tensor);
    }
  }
  return body;
}

void set_body(Program& program, Scan& scan, Program body) {
  // What a pass has made of the sizes of outer tensors may hold only within the scan.
  for (const Stage& stage : body.stages) {
    for (const TensorId tensor : tensors_defined(stage)) {
      if (tensor < std::ssize(program.tensors)) program.tensors[tensor] = body.tensors[tensor];
    }
  }
  program.tensors.insert(program.tensors.end(), body.tensors.begin() + std::ssize(program.tensors),
                         body.tensors.end());
  for (std::size_t i = 0; i < scan.carries.size(); ++i) scan.carries[i].next = body.results[i];
  scan.body = std::move(body.stages);
  for (const GradientRule& rule : body.gradient_rules) {
    if (!contains(program.gradient_rules, rule.results, &GradientRule::results))
      program.gradient_rules.push_back(rule);
  }
}

Program map_bodies(Program program, const std::function<Program(Program)>& pass) {
  rewrite_each<Scan>(program,
                     [&](Scan& scan) { set_body(program, scan, pass(body_of(program, scan))); });
  return program;
}

void rewrite_all_computes(std::vector<Stage>& stages,
                          const std::function<void(Compute&)>& rewrite) {
  for (Stage& stage : stages) {
    if (auto* compute = std::get_if<Compute>(&stage)) rewrite(*compute);
    if (auto* scan = std::get_if<Scan>(&stage)) rewrite_all_computes(scan->body, rewrite);
  }
}

bool has_scans(const Program& program) {
  return std::ranges::any_of(
      program.stages, [](const Stage& stage) { return std::holds_alternative<Scan>(stage); });
}

bool has_calls(const Stage& stage) {
  const auto* scan = std::get_if<Scan>(&stage);
  return scan != nullptr ? std::ranges::any_of(scan->body, has_calls)
                         : std::holds_alternative<Extern>(stage);
}

Carry declare_carry(Program& program, TensorId initial) {
  return {.initial = initial,
          .previous = program.declare_like(initial),
          .last = program.declare_like(initial)};
}

const Carry* carry_of(const Scan& scan, TensorId previous) {
  const auto found = std::ranges::find(scan.carries, previous, &Carry::previous);
  return found == scan.carries.end() ? nullptr : &*found;
}

Compute copy_of(Program& program, TensorId tensor, const Span& span) {
  const Exprs axes = axis_variables(program.tensors[tensor].shape.size());
  return {.result = program.declare_like(tensor),
          .axes = axes,
          .init = program.load(tensor, axes),
          .span = span};
}

TensorId start_of(const Compute& stage) {
  const Expr& init = stage.init;
  return !stage.is_pointwise() && init->op == Op::Load && init->args == stage.axes ? init->tensor
                                                                                   : -1;
}

std::vector<TensorId> starts_of(const Stage& stage) {
  std::vector<TensorId> starts;
  match(
      stage,
      [&](const Compute& compute) {
        if (start_of(compute) >= 0) starts.push_back(start_of(compute));
      },
      [](const Sort&) {}, [](const Extern&) {},
      [&](const Scan& scan) {
        for (const Carry& carry : scan.carries) starts.push_back(carry.initial);
      });
  return starts;
}

}  // namespace opwright
