#include "cpu/loops/printer.h"

#include <fmt/format.h>

#include <array>

#include "cpu/loops/traverse.h"
#include "ir/printer.h"
#include "ir/traverse.h"

namespace opwright::loops {
namespace {

/// A shared expression whose text is longer than this gets a name.
constexpr std::size_t kLongestRepeated = 24;

std::string_view spelling_of(Combine combine) {
  constexpr std::array kCombines = {"=", "+=", "max=", "min="};
  return kCombines[static_cast<std::size_t>(combine)];
}

std::string comment_on(const Directive& directive) {
  return match(
      directive, [](const Serial&) { return std::string(); },
      [](const Unrolled&) { return std::string("  # unroll"); },
      [](const Jammed& jam) {
        return fmt::format("  # unroll and jam by {}{}", jam.count,
                           jam.transposes_reads ? ", transposing reads" : "");
      },
      [](const Vectorised& vectors) {
        return fmt::format("  # vectorise by {} x {} lanes", vectors.unroll, vectors.lanes);
      });
}

class Printer {
 public:
  std::string run(const Kernel& kernel) {
    line("def kernel({}):", list({kernel.call, kernel.words}));
    block(kernel.body);
    return std::move(text_);
  }

 private:
  struct Scope {
    /// How often the block's own statements use each expression.
    ExprMap<int> uses;
    ExprMap<Expr> shown;
    /// Those that got a name, which serves the blocks within too.
    ExprSet named;
  };

  template <typename... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_.append(4 * scopes_.size(), ' ');
    text_ += fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }

  void block(const Block& body) {
    Exprs roots;
    for (const Statement& statement : body) append(roots, operands_of(statement));
    ExprMap<int>& uses = scopes_.emplace_back().uses;
    for (const Expr& root : roots) ++uses[root];
    for (const Expr& e : nodes_of(roots)) {
      for (const Expr& operand : e->args) ++uses[operand];
    }
    for (const Statement& statement : body) {
      // Definitions come first, and in an order that does not depend on that of C++'s arguments.
      for (const Expr& operand : operands_of(statement)) shown(operand);
      std::visit([this](const auto& kind) { print(kind); }, statement);
    }
    if (body.empty()) line("pass");
    scopes_.pop_back();
  }

  /// `e` as the stages' printer is to spell it: its variables, reads and long shared parts are
  /// variables whose names are their texts.
  Expr shown(const Expr& e) {
    for (const Scope& scope : scopes_) {
      if (scope.named.contains(e)) return scope.shown.at(e);
    }
    if (scopes_.back().shown.contains(e)) return scopes_.back().shown[e];
    Exprs args = mapped(e->args, [&](const Expr& operand) { return shown(operand); });
    Expr result = e->op == Op::Variable ? variable(names_(e), e->type)
                  : e->op == Op::Read   ? variable(element(e->storage, e[0], e[1], e[2]), e->type)
                                        : with_args(e, std::move(args));
    if (!e->args.empty() && scopes_.back().uses[e] > 1 && spell(result).size() > kLongestRepeated) {
      const std::string name = fmt::format("%{}", definitions_++);
      line("{} = {}", name, spell(result));
      result = variable(name, e->type);
      scopes_.back().named.insert(e);
    }
    return scopes_.back().shown[e] = result;
  }

  static std::string spell(const Expr& e) {
    return e->op == Op::Variable ? e->name : opwright::to_string(Program{}, e);
  }

  std::string text(const Expr& e) { return e->op == Op::Variable ? names_(e) : spell(shown(e)); }

  std::string list(const Exprs& items) {
    const std::vector texts = mapped(items, [&](const Expr& e) { return text(e); });
    return fmt::format("{}", fmt::join(texts, ", "));
  }

  /// The dtype is shown where it is not that of the value.
  std::string element(DType dtype, const Expr& base, const Expr& offset,
                      const Expr& predicate = boolean(true)) {
    return fmt::format("{}{}[{}{}]", text(base),
                       dtype == widened(dtype) ? "" : fmt::format(":{}", name_of(dtype)),
                       text(offset), is_true(predicate) ? "" : " if " + text(predicate));
  }

  std::string under(const Expr& guard) { return is_true(guard) ? "" : "if " + text(guard) + ": "; }

  void print(const Let& let) { line("{} = {}", text(let.variable), text(let.value)); }
  void print(const Lanes& lanes) { line("{} = lanes({})", text(lanes.variable), lanes.width); }

  void print(const For& loop) {
    Exprs range = {loop.begin, loop.end, loop.step};
    if (loop.step == 1) range = loop.begin == 0 ? Exprs{loop.end} : Exprs{loop.begin, loop.end};
    line("for {} in range({}):{}", text(loop.variable), list(range), comment_on(loop.directive));
    block(loop.body);
  }

  void print(const If& branch) {
    line("if {}:", text(branch.condition));
    block(branch.then);
    if (branch.otherwise.empty()) return;
    line("else:");
    block(branch.otherwise);
  }

  void print(const SplitInterior& split) {
    line("with split_interior({}):", list(variables_of(split.window)));
    block(split.body);
  }

  void print(const Declare& declare) {
    combines_[declare.name] = declare.combine;
    line("{} = accumulator({}{})", text(declare.name), name_of(declare.name->type),
         declare.width == 1 ? "" : fmt::format(" x {}", declare.width));
  }

  void print(const Accumulate& accumulate) {
    const auto& [name, value, guard, width, factor] = accumulate;
    if (factor)
      return line("{}{} = fma({})", under(guard), text(name), list({value, factor, name}));
    line("{}{} {} {}", under(guard), text(name), spelling_of(combines_[name]), text(value));
  }

  void print(const Fetch& fetch) {
    line("{} = {}({})", text(fetch.variable), fetch.reduces_lanes ? "reduce_lanes" : "fetch",
         text(fetch.name));
  }

  void print(const Transpose& transpose) {
    line("{} = transpose({})", list(transpose.columns), list(transpose.rows));
  }

  void print(const Store& store) {
    line("{}{} {} {}", under(store.guard), element(store.dtype, store.base, store.offset),
         spelling_of(store.combine), text(store.value));
  }

  void print(const Spill& spill) {
    const Store& store = spill.store;
    line("{}spill({}, {})", under(store.guard), element(store.dtype, store.base, store.offset),
         list({store.value, spill.table}));
  }

  void print(const Prefetch& prefetch) {
    line("prefetch({})", element(prefetch.dtype, prefetch.base, prefetch.offset));
  }

  void print(const Invoke& invoke) {
    line("{} = {}({})", text(invoke.result), invoke.function, list(invoke.arguments));
  }

  void print(const Parallel& parallel) {
    line("{} = parallel for {} in range({}) with {} of {} bytes:  # {}", text(parallel.status),
         text(parallel.task), text(parallel.count), text(parallel.scratch),
         text(parallel.scratch_bytes), parallel.name);
    block(parallel.body);
  }

  void print(const Poll& /*poll*/) { line("poll()"); }
  void print(const Break& /*exit*/) { line("break"); }
  void print(const Local& local) { print(Invoke{local.variable, "local", {local.bytes}}); }
  void print(const Return& exit) { line("return {}", text(exit.status)); }

  std::string text_;
  std::vector<Scope> scopes_;
  VariableNames names_;
  ExprMap<Combine> combines_;
  int definitions_ = 0;
};

}  // namespace

std::string to_string(const Kernel& kernel) {
  return Printer().run(kernel);
}

}  // namespace opwright::loops
