#include "elaborate/elaborate.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "ir/interpreter.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

using Reals = std::vector<double>;

constexpr const char* kImports = "import opwright as ow\nfrom opwright.lang import *\n";

/// `f(x)`, elaborated for a float64 vector.
class Elaborated {
 public:
  explicit Elaborated(const std::string& body, const std::string& before = "@ow.op\n",
                      std::int64_t size = 4) {
    const auto module =
        load_module({kImports + before + "def f(x: Tensor):\n n, = x.shape\n" + body});
    Program header;
    header.symbols = {{variable("n")}};
    header.inputs = {header.declare("x", DType::Float64, {header.symbols[0].variable})};
    const std::vector<Scalar> symbols = {{.integer = size}};
    Specialisation sizes(header.symbols, symbols);
    program =
        elaborate(*module, "f", header, {Binding(std::in_place_type<TensorId>, 0)}, sizes).program;
    conditions = sizes.conditions();
  }

  Reals operator()(Reals x) const {
    const std::vector<Scalar> symbols = {{.integer = std::ssize(x)}};
    const std::vector<Array> inputs = {{x.data(), DType::Float64, {std::ssize(x)}, {8}}};
    const Array result = interpret(program, symbols, inputs).results[0];
    const auto* first = static_cast<const double*>(result.data);
    return {first, first + dense_bytes(result.dtype, result.shape) / 8};
  }

  Exprs nodes(Op op) const {
    Exprs roots;
    for (const Stage& stage : program.stages)
      std::ranges::copy(expressions_of(stage), std::back_inserter(roots));
    Exprs found = nodes_of(roots);
    std::erase_if(found, [&](const Expr& e) { return e->op != op; });
    return found;
  }

  std::vector<Sort> sorts() const {
    std::vector<Sort> found;
    for (const Stage& stage : program.stages) {
      if (const auto* sort = std::get_if<Sort>(&stage)) found.push_back(*sort);
    }
    return found;
  }

  Program program;
  Exprs conditions;
};

TEST(Elaborate, TheStoresOfOneNestShareAStageThatServesEverySize) {
  const Elaborated f(
      " y = zeros(n + 1, float64)\n for i in range(n):\n  y[i] += x[i]\n  y[i + 1] -= x[i]\n "
      "return y");
  ASSERT_EQ(f.program.stages.size(), 1U);
  EXPECT_EQ(std::get<Compute>(f.program.stages[0]).updates.size(), 2U);
  EXPECT_TRUE(f.conditions.empty());
  EXPECT_EQ(f({1, 3}), (Reals{1, 2, -3}));
  EXPECT_EQ(f({}), Reals{0});
}

TEST(Elaborate, AnAccumulatorBecomesAGuardedReduction) {
  const Elaborated f(" t = 1\n for v in x:\n  if v < 0: continue\n  t += v\n return t");
  ASSERT_EQ(f.nodes(Op::Reduce).size(), 1U);
  EXPECT_FALSE(is_true(f.nodes(Op::Reduce)[0][3]));
  EXPECT_EQ(f({2, -5, 4}), Reals{7});
}

TEST(Elaborate, ALoopOfConstantLengthIsUnrolledOnlyWhereItMustBe) {
  EXPECT_EQ(Elaborated(" return sum(x[k] * k for k in range(3))").nodes(Op::Reduce).size(), 1U);
  const Elaborated f(" return sum(x[k] * (5, 6, 7)[k] for k in range(3))");
  EXPECT_TRUE(f.nodes(Op::Reduce).empty());
  EXPECT_EQ(f({1, 10, 100}), Reals{765});
}

TEST(Elaborate, AConditionOnSizesIsDecidedOnlyWhereItMustBe) {
  const Elaborated open(" return x * (2 if n > 2 else 3)");
  EXPECT_TRUE(open.conditions.empty());
  EXPECT_EQ(open({1}), Reals{3});
  EXPECT_EQ(Elaborated(" return x if n > 2 else x[None]").conditions.size(), 1U);
}

TEST(Elaborate, AnEqualityOfSizesBecomesACheckWithoutLoops) {
  const Elaborated f(" assert (n, n % 3) == (4, 1)\n return x");
  ASSERT_EQ(f.program.checks.size(), 2U);
  for (const Check& check : f.program.checks) {
    EXPECT_TRUE(check.loops.empty());
    EXPECT_EQ(check.failure->op, Op::Ne);
  }
  EXPECT_THROW(f({1}), Error);
}

TEST(Elaborate, AnIndexIsCheckedOnlyWhereItIsReached) {
  const Elaborated f(" return sum(x[i + 1] for i in range(n) if x[i] > 0)");
  EXPECT_EQ(f({1, -2}), Reals{-2});
  EXPECT_THROW(f({1, 2}), Error);
}

TEST(Elaborate, AShortSortIsANetworkAndALongOneAStage) {
  const auto median = [](const std::string& count) {
    return Elaborated(" return sorted(x[k % n] for k in range(" + count + "))[" + count + " // 2]");
  };
  EXPECT_TRUE(median("32").sorts().empty());
  EXPECT_EQ(median("33").sorts().size(), 1U);
  for (const char* count : {"32", "33", "n"})
    EXPECT_EQ(median(count)({3, 9, 1}), Reals{3}) << count;
}

TEST(Elaborate, ASortRanksOnlyWhatIsRead) {
  const Elaborated f(" return sort(x, reverse=True)[:2]");
  ASSERT_FALSE(f.sorts().empty());
  EXPECT_EQ(as_integer(substitute(f.program.tensors[f.sorts()[0].result].shape[0],
                                  f.program.symbols[0].variable, 1000)),
            2);
  EXPECT_EQ(f({3, 9, 1, 4}), (Reals{9, 4}));
}

TEST(Elaborate, BytesBecomeATable) {
  const Elaborated f(" return x[0] * T[int(x[1])]", "T = b'\\x02\\xff'\n@ow.op\n");
  EXPECT_TRUE(std::ranges::any_of(f.program.tensors,
                                  [](const Tensor& t) { return t.contents != nullptr; }));
  EXPECT_EQ(f({2, 1}), Reals{510});
}

TEST(Elaborate, AGradientOfOnesOwnBecomesARuleAndLeavesTheValue) {
  const Elaborated f(" return floor(x)", "def g(x, dy): return dy\n@ow.op(gradient=g)\n");
  ASSERT_EQ(f.program.gradient_rules.size(), 1U);
  EXPECT_EQ(f.program.gradient_rules[0].gradients.size(), 1U);
  EXPECT_EQ(f({1.5}), Reals{1});
}

TEST(Elaborate, TheLibraryIsEmbedded) {
  const Elaborated f(" return reduce_variance(clamp(x, 0, 5))",
                     "from opwright.ops import reduce_variance\n@ow.op\n");
  EXPECT_EQ(f({1, 9}), Reals{4});
}

TEST(LoadModule, ReadsSignatures) {
  const auto module = load_module({std::string(kImports) + R"(
from typing import Optional
SIZE = 2 * 3
def helper(x): pass
@ow.op
def second(a: 'Tensor', b: list[Tensor], n: int, c: Optional[Tensor] = None, s: float = 1, *, k=SIZE):
    "Words."
@ow.op
def first(): pass
)"});
  const std::vector<Signature>& ops = ops_of(*module);
  ASSERT_EQ(ops.size(), 2U);
  EXPECT_EQ(ops[0].name, "second");
  EXPECT_EQ(ops[0].docstring, "Words.");
  std::vector<ParameterKind> kinds;
  for (const Parameter& parameter : ops[0].parameters) kinds.push_back(parameter.kind);
  using enum ParameterKind;
  EXPECT_EQ(kinds, (std::vector{Tensor, TensorList, Int, OptionalTensor, Float, Attribute}));
  EXPECT_EQ(std::get<std::int64_t>(ops[0].parameters.back().default_value->value), 6);
}

}  // namespace
}  // namespace opwright
