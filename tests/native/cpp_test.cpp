#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <opwright/opwright.hpp>
#include <thread>

namespace {

namespace ow = opwright;
using namespace ow::literals;
using Floats = std::vector<float>;

ow::Op parse(const std::string& definition) {
  return ow::Module::parse(
             "import opwright as ow\nfrom opwright.lang import *\n@ow.op\n" + definition,
             "sample.py")
      .ops()
      .front();
}

ow::Tensor tensor(const Floats& elements, const ow::Shape& shape) {
  return ow::Tensor::copy(elements, shape);
}

Floats floats(const ow::Tensor& tensor) {
  return tensor.to_vector<float>();
}

template <typename Action>
ow::Error error_of(const Action& action) {
  try {
    action();
  } catch (const ow::Error& error) {
    return error;
  }
  return {OPWRIGHT_OK, "nothing was thrown"};
}

class Wrapper : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(opwright_handle_count(), 0U); }
};

TEST_F(Wrapper, PassesEveryKindOfValue) {
  const ow::Op op = parse(R"(def f(xs: list[Tensor], bias: Tensor | None, n: int, *, a, b, c, d, e):
  assert a is True and b == "text" and c == (1, (2.5, None), (3, 4)) and e == "kept"
  return cast(xs[0] + xs[1] + n, d))");
  const ow::Tensor x = tensor({1, 2}, {2});
  const ow::Tensor y = op(std::vector{x, x}, std::nullopt, std::size_t{3}, "a"_a = true,
                          "b"_a = "text", "d"_a = ow::DType::Int64, "e"_a = std::string("kept"),
                          "c"_a = ow::tuple(1, ow::tuple(2.5F, std::nullopt), std::vector{3, 4}));
  EXPECT_EQ(y.to_vector<std::int64_t>(), (std::vector<std::int64_t>{5, 7}));
  EXPECT_EQ(error_of([] { ow::Value{~std::uint64_t{0}}; }).status, OPWRIGHT_VALUE_ERROR);
  EXPECT_EQ(error_of([] { ow::Value{std::string("a\0b", 3)}; }).status, OPWRIGHT_VALUE_ERROR);
}

TEST_F(Wrapper, TensorsCopyBorrowOrShare) {
  Floats elements = {1, 2, 3, 4};
  const ow::Tensor copy = ow::Tensor::copy(elements, {2, 2});
  const ow::Tensor borrowed = ow::Tensor::borrow(elements, {2, 2});
  elements[0] = 9;
  EXPECT_EQ(floats(copy), (Floats{1, 2, 3, 4}));
  EXPECT_EQ(floats(borrowed), elements);

  auto owner = std::make_shared<Floats>(elements);
  const std::weak_ptr<Floats> watcher = owner;
  const ow::Shape shape = {2, 2}, strides = {1, 2};
  ow::Tensor transposed =
      ow::Tensor::wrap({owner->data(), OPWRIGHT_FLOAT32, 2, shape.data(), strides.data()}, owner);
  owner.reset();
  transposed = ow::Tensor::from_dlpack(transposed.to_dlpack());
  transposed = ow::Tensor::from_dlpack(transposed.to_dlpack_versioned());
  EXPECT_EQ(floats(transposed), (Floats{9, 3, 2, 4}));
  EXPECT_FALSE(watcher.expired());
  transposed = {};
  EXPECT_TRUE(watcher.expired());
  EXPECT_EQ(ow::Tensor::copy(std::array{true, false}, {2}).to_vector<bool>(),
            (std::vector{true, false}));
}

TEST_F(Wrapper, FailuresAreErrors) {
  const ow::Tensor x = tensor({1, 2}, {2});
  const ow::Error error = error_of([&] { parse("def f(x: Tensor):\n  return x + y\n")(x); });
  EXPECT_EQ(error.status, OPWRIGHT_COMPILE_ERROR);
  EXPECT_EQ(std::tie(error.file, error.line, error.column), std::tuple("sample.py", 5, 14));
  EXPECT_EQ(error_of([&] { x.to_vector<double>(); }).cause,
            "the tensor holds float32, not float64");
  EXPECT_EQ(error_of([] { tensor({1, 2}, {3}); }).cause, "the shape does not fit 2 elements");
  EXPECT_EQ(error_of([] { tensor({1, 2}, {-1, -2}); }).status, OPWRIGHT_VALUE_ERROR);
  EXPECT_EQ(error_of([] { ow::Tensor().shape(); }).cause, "`tensor` is NULL");
  EXPECT_EQ(error_of([&] { ow::Op::library("top_k")(x, 1); }).cause,
            "`top_k` has 2 results; call `run`");
  EXPECT_EQ(error_of([] { ow::Module::parse("")["f"]; }).cause,
            "the module has no op `f`; it has none");
  const ow::Tensor open = ow::Tensor::placeholder(ow::DType::Float32, {ow::unknown_size});
  EXPECT_EQ(error_of([&] { floats(open); }).status, OPWRIGHT_VALUE_ERROR);
}

TEST_F(Wrapper, TakesDerivatives) {
  const ow::Op op = parse("def f(x: Tensor, y: Tensor):\n  return x * x * y, x\n");
  const ow::Tensor x = tensor({2}, {1}), y = tensor({5}, {1}), one = tensor({1}, {1});
  const auto [results, pullback] = op.vjp({x, y});
  EXPECT_EQ(floats(results[0]), Floats{20});
  EXPECT_EQ(floats(pullback({one, {}}).of("x").values), Floats{20});
  EXPECT_EQ(floats(pullback({one, one}).of("x").values), Floats{21});
  const ow::Gradients some = op.vjp({x, y}, {"y"}).second({one, {}});
  EXPECT_EQ(floats(some.of("y").values), Floats{4});
  EXPECT_EQ(error_of([&] { some.of("x"); }).status, OPWRIGHT_VALUE_ERROR);
  EXPECT_EQ(floats(op.jvp({x, y}, {"y"_a = one}).second[0]), Floats{4});
  EXPECT_EQ(floats(op.adjoint({"x"})(x, y, std::vector{one, one})), Floats{21});
  EXPECT_EQ(op.explain({x, y}, {}).find("backward"), std::string::npos);
  EXPECT_NE(op.explain({x, y}).find("backward"), std::string::npos);
  EXPECT_NE(op.stablehlo({x, y}).find("@main"), std::string::npos);
  EXPECT_EQ(op.infer({x, y})[1].shape(), ow::Shape{1});

  const ow::Tensor ids = ow::Tensor::copy(std::array{2}, {1, 1});
  const ow::Gradient sparse = ow::Op::library("embedding_bag")
                                  .vjp({tensor({1, 2, 3}, {3, 1}), ids}, {ow::row_sparse("table")})
                                  .second({tensor({1}, {1, 1})})
                                  .of("table");
  EXPECT_EQ(sparse.rows.value().to_vector<std::int64_t>(), std::vector<std::int64_t>{2});
}

TEST_F(Wrapper, ThreadsCompileCallAndFailAtOnce) {
  const ow::Op shared = parse("def f(x: Tensor, *, by):\n  return x[0] * by\n");
  std::vector<std::jthread> threads;
  for (int t = 0; t < 8; ++t) {
    threads.emplace_back([&shared, t] {
      for (int i = 0; i < 200; ++i) {
        const auto value = static_cast<float>(i);
        EXPECT_EQ(floats(shared(tensor({value}, {1}), "by"_a = t % 3)), Floats{value * (t % 3)});
        EXPECT_STREQ(shared.signature().name, "f");
        const std::string name = "no_op_" + std::to_string(t);
        EXPECT_EQ(error_of([&] { ow::Op::library(name); }).cause,
                  "the library has no op `" + name + "`");
      }
    });
  }
}

TEST_F(Wrapper, AHandleMayBeReleasedWhileItIsInUse) {
  const ow::Op op = parse("def f(x: Tensor):\n  return x.sum()\n");
  const Floats ones(1 << 16, 1);
  const std::int64_t size = std::ssize(ones);
  for (int round = 0; round < 20; ++round) {
    opwright_tensor* handle = nullptr;
    ASSERT_EQ(opwright_tensor_new(OPWRIGHT_FLOAT32, 1, &size, ones.data(), &handle), OPWRIGHT_OK);
    const ow::Tensor x(std::shared_ptr<opwright_tensor>(handle, [](opwright_tensor*) {}));
    std::atomic<bool> has_run = false;
    const std::jthread releaser([&] {
      has_run.wait(false);
      opwright_release(handle);
    });
    const ow::Error error = error_of([&] {
      for (;; has_run.notify_one()) {
        EXPECT_EQ(floats(op(x)), Floats{1 << 16});
        has_run = true;
      }
    });
    EXPECT_EQ(error.cause, "`x` has been released");
  }
}

/// Multiplies plainly, and scales the product so that its use shows.
ow::ReplaceMatmul::Function times(float factor) {
  return [factor](const opwright_view& a, const opwright_view& b, const opwright_view& product) {
    const auto at = [](const opwright_view& m, std::int64_t row, std::int64_t column) -> float& {
      return static_cast<float*>(m.data)[(row * m.strides[0]) + (column * m.strides[1])];
    };
    for (std::int64_t i = 0; i < a.shape[0]; ++i) {
      for (std::int64_t j = 0; j < b.shape[1]; ++j) {
        at(product, i, j) = 0;
        for (std::int64_t k = 0; k < a.shape[1]; ++k) {
          at(product, i, j) += factor * at(a, i, k) * at(b, k, j);
        }
      }
    }
  };
}

class Matmul : public testing::Test {
 protected:
  Floats product() const { return floats(matmul(a, b)); }
  Floats gradient(const ow::Pullback& pullback) const {
    return floats(pullback({tensor({1, 1}, {1, 2})}).of("a").values);
  }

  ow::Op matmul = ow::Op::library("matmul");
  ow::Tensor a = tensor({1, 2}, {1, 2});
  ow::Tensor b = tensor({3, 4, 5, 6}, {2, 2});
};

TEST_F(Matmul, ScopesNestAndStayOnTheirThread) {
  {
    const ow::ReplaceMatmul outer(times(10));
    {
      const ow::ReplaceMatmul inner(parse("def f(a: Tensor, b: Tensor):\n  return -(a @ b)\n"));
      EXPECT_LT(product()[0], 0);
    }
    EXPECT_EQ(product(), (Floats{130, 160}));
    std::jthread([&] { EXPECT_EQ(product(), (Floats{13, 16})); }).join();
  }
  EXPECT_EQ(product(), (Floats{13, 16}));
}

TEST_F(Matmul, APullbackKeepsItsFunction) {
  const auto pullback_under = [&](std::uint32_t flags) {
    const ow::ReplaceMatmul scope(times(10), flags);
    return matmul.vjp({a, b}).second;
  };
  EXPECT_EQ(gradient(pullback_under(0)), (Floats{70, 110}));
  EXPECT_EQ(gradient(pullback_under(OPWRIGHT_FORWARD_ONLY)), (Floats{7, 11}));
}

TEST_F(Matmul, ItsFailureReachesTheCaller) {
  {
    const ow::ReplaceMatmul scope([](auto&, auto&, auto&) { throw std::domain_error("too hot"); });
    EXPECT_THROW(product(), std::domain_error);
  }
  int deletions = 0;
  const auto fail = [](void*, const opwright_view*, const opwright_view*, const opwright_view*) {
    return "too cold";
  };
  const auto count = [](void* context) { ++*static_cast<int*>(context); };
  ASSERT_EQ(opwright_push_matmul(fail, count, &deletions, 8), OPWRIGHT_USAGE_ERROR);
  ASSERT_EQ(opwright_push_matmul(fail, count, &deletions, 0), OPWRIGHT_OK);
  const ow::Error error = error_of([&] { product(); });
  EXPECT_EQ(error.status, OPWRIGHT_HOOK_ERROR);
  EXPECT_EQ(error.cause, "the matmul function failed: too cold");
  EXPECT_EQ(deletions, 0);
  ASSERT_EQ(opwright_pop_matmul(), OPWRIGHT_OK);
  EXPECT_EQ(deletions, 1);
}

}  // namespace
