/// Every pass of the pipeline on every example, against the interpreter.

#include "compile/pipeline.h"

#include <gtest/gtest.h>

#include "examples.h"

namespace opwright {
namespace {

class Pipeline : public testing::TestWithParam<std::string> {
 protected:
  /// Derivatives may be regrouped, so only the op's own results are held on any data.
  void expect_same(const Program& before, const Program& after) const {
    sample.expect_same(before, after);
    if (before.inputs.size() > sample.elaborated().inputs.size()) return;
    sample.expect_same(before, after, Data::WithNans);
    sample.expect_same(before, after, Data::WithInfinities);
  }

  Sample sample{examples().at(GetParam())};
};

TEST_P(Pipeline, EachPassOfPrepareKeepsValuesAndGradients) {
  Program so_far = sample.elaborated();
  for (const Pass& pass : passes_of_prepare()) {
    SCOPED_TRACE(pass.name);
    const Program next = pass.run(so_far, sample.sizes());
    for (const auto& [before, after] :
         {std::pair(so_far, next),
          std::pair(sample.elaborated(), pass.run(sample.elaborated(), sample.sizes()))}) {
      expect_same(before, after);
      expect_same(sample.gradient_of(before), sample.gradient_of(after));
    }
    so_far = next;
  }
}

TEST_P(Pipeline, EachPassOfOptimiseKeepsValues) {
  const Program prepared = prepare(sample.elaborated(), sample.sizes());
  for (Program start : {prepared, sample.gradient_of(prepared)}) {
    start.gradient_rules.clear();
    Program so_far = start;
    for (const Pass& pass : passes_of_optimise()) {
      SCOPED_TRACE(pass.name);
      expect_same(start, pass.run(start, sample.sizes()));
      const Program next = pass.run(so_far, sample.sizes());
      expect_same(so_far, next);
      so_far = next;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Passes, Pipeline, testing::ValuesIn(example_names()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace opwright
