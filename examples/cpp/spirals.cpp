// Trains a small network to tell three spirals apart, and tests it on new points.
//
//     cmake -S . -B build -DCMAKE_PREFIX_PATH=<where opwright is> && cmake --build build

#include <cmath>
#include <iostream>
#include <numbers>
#include <opwright/opwright.hpp>
#include <random>

namespace ow = opwright;
using namespace ow::literals;

constexpr const char* kSource = R"(
import opwright as ow
from opwright.lang import Tensor, cast, tanh
from opwright.ops import sparse_softmax_cross_entropy_with_logits

def logits(points, weights):
    first, bias, second = weights
    return tanh(points @ first + bias) @ second

@ow.op
def loss(points: Tensor, labels: Tensor, weights: list[Tensor]) -> Tensor:
    return sparse_softmax_cross_entropy_with_logits(labels, logits(points, weights)).mean()

@ow.op
def accuracy(points: Tensor, labels: Tensor, weights: list[Tensor]) -> Tensor:
    return cast(logits(points, weights).argmax(1) == labels, points.dtype).mean()

@ow.op
def descend(weight: Tensor, gradient: Tensor, rate: float) -> Tensor:
    return weight - rate * gradient
)";

constexpr int kClasses = 3;
constexpr int kHidden = 48;

std::mt19937 generator(0);

ow::Tensor random_tensor(int rows, int columns, float deviation) {
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> elements(rows * columns);
  for (float& element : elements) element = normal(generator);
  return ow::Tensor::copy(elements, {rows, columns});
}

/// Points, and the spiral that each lies on.
std::pair<ow::Tensor, ow::Tensor> sample(int count) {
  std::uniform_real_distribution<float> uniform(0.1F, 1);
  std::vector<float> points;
  std::vector<std::int32_t> labels;
  for (int i = 0; i < count; ++i) {
    const float radius = uniform(generator);
    const float turns = (static_cast<float>(i % kClasses) / kClasses) + (0.7F * radius);
    const float angle = 2 * std::numbers::pi_v<float> * turns;
    points.insert(points.end(), {radius * std::cos(angle), radius * std::sin(angle)});
    labels.push_back(i % kClasses);
  }
  return {ow::Tensor::copy(points, {count, 2}), ow::Tensor::copy(labels, {count})};
}

float train_and_test() {
  const ow::Module module = ow::Module::parse(kSource, "spirals.py");
  const ow::Op loss = module["loss"];
  const ow::Op descend = module["descend"];
  const ow::Tensor one = ow::Tensor::copy(std::vector{1.0F}, {});
  std::vector weights = {random_tensor(2, kHidden, 3), random_tensor(1, kHidden, 1.5F),
                         random_tensor(kHidden, kClasses, 0.1F)};
  for (int step = 0; step < 1000; ++step) {
    const auto [points, labels] = sample(96);
    const auto [results, pullback] = loss.vjp({points, labels, weights}, {"weights"});
    const ow::Gradients gradients = pullback({one});
    for (std::size_t i = 0; i < weights.size(); ++i) {
      weights[i] = descend(weights[i], gradients.of("weights", i).values, "rate"_a = 0.3);
    }
    if (step % 250 == 0) std::cout << "loss " << results[0].to_vector<float>()[0] << '\n';
  }
  const auto [points, labels] = sample(3000);
  return module["accuracy"](points, labels, weights).to_vector<float>()[0];
}

int main() {
  try {
    const float accuracy = train_and_test();
    std::cout << "accuracy " << accuracy << '\n';
    return accuracy > 0.95F ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
