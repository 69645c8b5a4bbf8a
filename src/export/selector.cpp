#include "export/selector.h"

#include <fmt/core.h>

#include "cpu/loops/runtime_calls.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

using namespace loops;

/// A format string that gives this text.
std::string verbatim(std::string_view text) {
  std::string format;
  for (const char c : text) format.append(c == '{' || c == '}' ? 2 : 1, c);
  return format;
}

/// Whether the arithmetic of some size leaves the range of integers.
Expr overflows(const Exprs& sizes) {
  Expr any = boolean(false);
  for (const Expr& e : nodes_of(sizes, [](const Expr& e) { return e->op != Op::Reduce; })) {
    if (e->type != DType::Int64 || (e->op != Op::Add && e->op != Op::Sub && e->op != Op::Mul))
      continue;
    const Expr real = make(e->op, {cast(DType::Float64, e[0]), cast(DType::Float64, e[1])});
    any = any | lt(number(DType::Float64, 0x1p62), make(Op::Abs, {real - cast(DType::Float64, e)}));
  }
  return any;
}

class SelectorBuilder {
 public:
  SelectorBuilder(const std::vector<Symbol>& symbols, const Interface& interface)
      : interface_(interface),
        call_(describe_call(interface, std::vector<std::string>(symbols.size(), "{}"))) {
    for (const Symbol& symbol : symbols) symbols_.push_back(symbol.variable);
  }

  Selector build(const Coverage& coverage) {
    Kernel& kernel = selector_.kernel;
    for (std::int64_t i = 0; i < std::ssize(symbols_); ++i) {
      kernel.body.emplace_back(
          Let{symbols_[i], read(symbols_[i]->type, kernel.words, i, boolean(true))});
    }
    for (const Path& path : coverage.paths)
      append(kernel.body, when(conjunction(path.conditions), follow(path)));
    append(kernel.body,
           fail({.kind = ErrorKind::Compile,
                 .message = fmt::format("`{}` was not exported for sizes such as {}; export it "
                                        "again with these as an example",
                                        interface_.name, call_),
                 .details = symbols_}));
    return std::move(selector_);
  }

 private:
  Block follow(const Path& path) {
    Block block;
    for (const Check& check : path.checks) append(block, when(check.failure, fail(check)));
    append(block, when(overflows(path.sizes),
                       fail({.kind = ErrorKind::Memory,
                             .message = "the size of a result overflows for " + call_,
                             .details = symbols_})));
    for (const SizeClass& sizes : path.classes)
      append(block, when(conjunction(sizes.prepared.conditions), choose(sizes.prepared.program)));
    if (!path.error) return block;
    // The error's own text has the sizes that it was raised for.
    const std::string example = fmt::format(
        "For {} the error is:\n{}", describe_call(interface_, path.witness), path.error->what());
    const bool is_about_text = path.error->kind() == ErrorKind::Compile;
    append(block, fail({.kind = is_about_text ? ErrorKind::Value : path.error->kind(),
                        .message = fmt::format("`{}` does not take sizes such as {}. {}",
                                               interface_.name, call_, verbatim(example)),
                        .details = symbols_}));
    return block;
  }

  Block choose(const Program& program) {
    Exprs reported{classes_++};
    for (const TensorId result : program.results) {
      for (const Expr& size : program.tensors[result].shape) reported.push_back(maximum(size, 0));
    }
    return finish(reported, kSucceeded);
  }

  Block fail(const Check& check) {
    selector_.failures.push_back(check);
    return finish(check.details, std::ssize(selector_.failures) - 1);
  }

  Block finish(const Exprs& reported, std::int64_t status) const {
    Block block;
    for (const Expr& e : reported) {
      invoke(block, "ow_report",
             {selector_.kernel.call, is_float(e->type) ? cast(DType::Float64, e) : e});
    }
    block.emplace_back(Return{status});
    return block;
  }

  const Interface& interface_;
  /// With a `{}` for each symbol.
  std::string call_;
  Exprs symbols_;
  Selector selector_{{variable("call"), variable("words")}};
  std::int64_t classes_ = 0;
};

}  // namespace

Selector selector_of(const Coverage& coverage, const std::vector<Symbol>& symbols,
                     const Interface& interface) {
  return SelectorBuilder(symbols, interface).build(coverage);
}

}  // namespace opwright
