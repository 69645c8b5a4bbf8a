#include "ir/printer.h"

#include <fmt/core.h>

#include <array>
#include <cctype>

#include "ir/operation.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// A shared expression whose text is longer than this gets a name.
constexpr std::size_t kLongestRepeated = 24;

int precedence_of(const Expr& e) {
  if (e->op < Op::Select || std::isalpha(operation_of(e->op).name[0]) != 0) return 5;
  if (e->args.size() == 1) return 4;
  if (e->op == Op::Add || e->op == Op::Sub) return 2;
  return e->op >= Op::Mul && e->op <= Op::Mod ? 3 : 1;
}

std::string take_name(const std::string& wanted, std::set<std::string>& taken) {
  std::string name = wanted;
  for (int number = 2; !taken.insert(name).second; ++number)
    name = fmt::format("{}_{}", wanted, number);
  return name;
}

class Printer {
 public:
  Printer(const Program& program, const Exprs& roots, VariableNames& names)
      : program_(program), names_(names) {
    for (const Expr& e : nodes_of(roots)) {
      for (const Expr& operand : e->args) ++uses_[operand];
    }
    for (const Expr& root : roots) ++uses_[root];
  }

  std::string operator()(const Expr& e, int context = 0) {
    auto found = texts_.find(e);
    if (found == texts_.end()) {
      Text text{spell(e), precedence_of(e)};
      if (uses_[e] > 1 && text.spelling.size() > kLongestRepeated) {
        const std::string name = fmt::format("%{}", definitions_.size());
        definitions_.push_back(fmt::format("{} = {}", name, text.spelling));
        text = {name, 5};
      }
      found = texts_.emplace(e, std::move(text)).first;
    }
    const Text& text = found->second;
    return text.precedence < context ? "(" + text.spelling + ")" : text.spelling;
  }

  std::string list(const Exprs& items) {
    std::string text;
    for (const Expr& e : items) text += (text.empty() ? "" : ", ") + (*this)(e);
    return text;
  }

  std::string range(const Loop& loop) {
    const Exprs bounds = is_constant(loop.begin, 0) ? Exprs{loop.end} : Exprs{loop.begin, loop.end};
    return fmt::format("for {} in range({})", names_(loop.variable), list(bounds));
  }

  std::string header(const Loops& loops) {
    std::string text;
    for (const Loop& loop : loops) text.append(text.empty() ? "" : " ").append(range(loop));
    return text.empty() ? "once:\n" : text + ":\n";
  }

  std::string definition(const Compute& stage) {
    constexpr std::array kCombines = {"=", "+=", "max=", "min="};
    const std::string& name = program_.tensors[stage.result].name;
    std::string text = fmt::format("{}[{}] = ", name, list(stage.axes));
    text += (*this)(stage.init) + "\n";
    if (!stage.is_pointwise()) text += header(stage.loops);
    for (const Update& update : stage.updates) {
      text += is_true(update.guard) ? "    " : fmt::format("    if {}: ", (*this)(update.guard));
      text += fmt::format("{}[{}] ", name, list(update.index));
      text += fmt::format("{} {}\n", kCombines[static_cast<std::size_t>(stage.combine)],
                          (*this)(update.value));
    }
    return text;
  }

  std::string definition(const Sort& sort) const {
    return fmt::format("{} = argsort({}{})\n", program_.tensors[sort.result].name,
                       program_.tensors[sort.keys].name, sort.descending ? ", reverse=True" : "");
  }

  std::string definition(const Extern& call) const {
    const auto names = [&](const std::vector<TensorId>& tensors) {
      std::string text;
      for (const TensorId tensor : tensors)
        text += (text.empty() ? "" : ", ") + program_.tensors[tensor].name;
      return text;
    };
    return fmt::format("{} = extern {}({}){}\n", names(call.results), call.callee->name,
                       names(call.operands),
                       call.fallbacks.empty() ? "" : " or " + names(call.fallbacks));
  }

  std::string definition(const Scan& scan) {
    const auto name = [&](TensorId tensor) { return program_.tensors[tensor].name; };
    std::string text;
    std::string body;
    std::string results;
    for (const Stage& stage : scan.body) body += to_string(program_, stage, names_);
    for (const Carry& carry : scan.carries) {
      text += fmt::format("{} = {}\n", name(carry.previous), name(carry.initial));
      body += fmt::format("{} = {}\n", name(carry.previous), name(carry.next));
      results += fmt::format("{} = {}\n", name(carry.last), name(carry.previous));
    }
    text += fmt::format("scan {}{}{}:\n", range(scan.loop()), scan.reversed ? ", reversed" : "",
                        scan.limit < 0 ? "" : ", below " + name(scan.limit));
    for (std::size_t at = 0; at < body.size(); at = body.find('\n', at) + 1)
      body.insert(at, "    ");
    return text + body + results;
  }

  std::string definitions() const {
    std::string text;
    for (const std::string& definition : definitions_) text += "    where " + definition + "\n";
    return text;
  }

 private:
  struct Text {
    std::string spelling;
    int precedence;
  };

  std::string condition(const Expr& guard) { return is_true(guard) ? "" : " if " + (*this)(guard); }

  std::string spell(const Expr& e) {
    constexpr std::array kReductions = {"sum", "prod", "max", "min", "argmax", "argmin"};
    switch (e->op) {
      case Op::Constant:
        if (e->type == DType::Bool) return is_true(e) ? "True" : "False";
        return is_float(e->type) ? fmt::format("{:#.7g}", e->value.real)
                                 : std::to_string(e->value.integer);
      case Op::Variable: return names_(e);
      case Op::Load: return fmt::format("{}[{}]", program_.tensors[e->tensor].name, list(e->args));
      case Op::Reduce:
        return fmt::format("{}({} {}{})", kReductions[static_cast<std::size_t>(e->reduction)],
                           (*this)(e[4]), range({e[0], e[1], e[2]}), condition(e[3]));
      case Op::Read: return fmt::format("read({})", list(e->args));
      case Op::Cast: return fmt::format("{}({})", name_of(e->type), list(e->args));
      case Op::Bitcast: return fmt::format("bitcast_{}({})", name_of(e->type), list(e->args));
      case Op::Narrow: return fmt::format("{}({})", name_of(e->storage), list(e->args));
      default: break;
    }
    const std::string_view name = operation_of(e->op).name;
    const int precedence = precedence_of(e);
    if (precedence == 5) return fmt::format("{}({})", name, list(e->args));
    if (precedence == 4) return fmt::format("{}{}", name, (*this)(e[0], 5));
    const std::string left = (*this)(e[0], precedence == 1 && e[0]->op != e->op ? 2 : precedence);
    return fmt::format("{} {} {}", left, name, (*this)(e[1], precedence + 1));
  }

  const Program& program_;
  VariableNames& names_;
  ExprMap<int> uses_;
  ExprMap<Text> texts_;
  std::vector<std::string> definitions_;
};

}  // namespace

const std::string& VariableNames::operator()(const Expr& variable) {
  const auto [entry, is_new] = names_.try_emplace(variable);
  if (is_new) entry->second = take_name(variable->name, taken_);
  return entry->second;
}

Program with_distinct_names(Program program) {
  std::vector<TensorId> order = program.inputs;
  append(order, program.results);
  for (const Stage& stage : program.stages) append(order, tensors_defined(stage));
  for (TensorId tensor = 0; tensor < std::ssize(program.tensors); ++tensor) order.push_back(tensor);
  std::set<TensorId> named;
  std::set<std::string> taken;
  for (const TensorId tensor : order) {
    std::string& name = program.tensors[tensor].name;
    if (named.insert(tensor).second) name = take_name(name, taken);
  }
  return program;
}

std::string to_string(const Program& program, const Expr& e) {
  VariableNames names;
  Printer print(program, {e}, names);
  const std::string text = print(e);
  return print.definitions().empty() ? text : text + "\n" + print.definitions();
}

std::string to_string(const Program& program, const Stage& stage) {
  VariableNames names;
  return to_string(program, stage, names);
}

std::string to_string(const Program& program, const Stage& stage, VariableNames& names) {
  const bool has_body = std::holds_alternative<Scan>(stage);
  Printer print(program, has_body ? Exprs() : expressions_of(stage), names);
  std::string text;
  for (const TensorId result : results_of(stage)) {
    const Tensor& tensor = program.tensors[result];
    text +=
        fmt::format("{}: {}[{}]\n", tensor.name, name_of(tensor.dtype), print.list(tensor.shape));
  }
  text += std::visit([&](const auto& kind) { return print.definition(kind); }, stage);
  return text + print.definitions();
}

std::string to_string(const Program& program) {
  std::string text;
  for (const Check& check : program.checks) {
    VariableNames names;
    Printer print(program, expressions_of(check), names);
    if (!check.loops.empty()) text += print.header(check.loops) + "    ";
    text += fmt::format("if {}: raise \"{}\"\n", print(check.failure), check.message);
    text += print.definitions();
  }
  for (const Stage& stage : program.stages) text += to_string(program, stage);
  text += "return";
  for (const TensorId result : program.results) text += " " + program.tensors[result].name;
  return text + "\n";
}

}  // namespace opwright
