/// Differentiation and batching by themselves, on programs that no other pass has touched.

#include <gtest/gtest.h>

#include <numeric>

#include "autodiff/forward.h"
#include "examples.h"
#include "ir/interpreter.h"
#include "ir/verifier.h"
#include "transform/batch.h"

namespace opwright {
namespace {

double dot(const Array& a, const Array& b) {
  const std::vector<double> left = elements_of(a);
  return std::inner_product(left.begin(), left.end(), elements_of(b).begin(), 0.0);
}

void add_scaled(const Array& to, double factor, const Array& step) {
  auto* element = static_cast<double*>(to.data);
  for (const double change : elements_of(step)) *element++ += factor * change;
}

class OnExample : public testing::TestWithParam<std::string> {
 protected:
  /// The program, with one more input like each of `models`.
  Program with_inputs_like(const std::vector<TensorId>& models) const {
    Program more = program;
    for (const TensorId model : models)
      more.inputs.push_back(more.declare("tangent", DType::Float64, program.tensors[model].shape));
    return more;
  }

  std::vector<Array> run(const Program& code, const std::vector<Array>& inputs) const {
    verify(code);
    return interpret(code, sample.symbols(), inputs).results;
  }

  /// The slope of `dot(result, weights)` along `steps`, by central differences.
  double slope(const Array& weights, std::span<const Array> steps) const {
    constexpr double kStep = 1e-6;
    double difference = 0;
    for (const double sign : {1.0, -1.0}) {
      const std::vector<Array> inputs = sample.inputs_for(program);
      for (std::size_t i = 0; i < sources.size(); ++i)
        add_scaled(inputs[sources[i]], sign * kStep, steps[i]);
      difference += sign * dot(run(program, inputs)[0], weights);
    }
    return difference / (2 * kStep);
  }

  Sample sample{examples().at(GetParam())};
  Program program = sample.elaborated();
  std::vector<TensorId> sources = sample.float_inputs();
  Program gradient = sample.gradient_of(program);
  Array cotangent = sample.inputs_for(gradient).back();
  Program with_tangents = with_inputs_like(sources);
  std::vector<Array> arguments = sample.inputs_for(with_tangents);
  std::span<const Array> tangents = std::span(arguments).last(sources.size());
};

TEST_P(OnExample, ReverseModeMatchesFiniteDifferences) {
  const std::vector<Array> gradients = run(gradient, sample.inputs_for(gradient));
  double total = 0;
  for (std::size_t i = 0; i < sources.size(); ++i) total += dot(gradients[i], tangents[i]);
  EXPECT_NEAR(total, slope(cotangent, tangents), 1e-6);
}

TEST_P(OnExample, ForwardModeMatchesFiniteDifferencesOrRefusesARule) {
  const auto differentiate = [&] {
    return differentiate_forward(with_tangents, sources,
                                 std::span(with_tangents.inputs).last(sources.size()));
  };
  if (!program.gradient_rules.empty()) {
    EXPECT_THROW(differentiate(), Error);
    return;
  }
  EXPECT_NEAR(dot(run(differentiate(), arguments)[1], cotangent), slope(cotangent, tangents), 1e-6);
}

TEST_P(OnExample, ABatchOfEachInputGivesEachSamplesResult) {
  constexpr std::int64_t kSamples = 3;
  for (std::size_t position = 0; position < program.inputs.size(); ++position) {
    const Program batched =
        batch(program, std::span(program.inputs).subspan(position, 1), kSamples);
    std::vector<Array> inputs = sample.inputs_for(batched);
    const std::vector<double> actual = elements_of(run(batched, inputs)[0]);

    Array& one = inputs[position];
    const std::int64_t stride = one.strides[0];
    one.shape.erase(one.shape.begin());
    one.strides.erase(one.strides.begin());
    std::vector<double> expected;
    for (std::int64_t i = 0; i < kSamples; ++i) {
      std::ranges::copy(elements_of(run(program, inputs)[0]), std::back_inserter(expected));
      one.data = static_cast<std::byte*>(one.data) + stride;
    }
    EXPECT_EQ(actual, expected) << "input " << position;
  }
}

std::vector<std::string> examples_that_run() {
  std::vector<std::string> names = example_names();
  std::erase(names, "bad_index");
  return names;
}

INSTANTIATE_TEST_SUITE_P(Derivatives, OnExample, testing::ValuesIn(examples_that_run()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace opwright
