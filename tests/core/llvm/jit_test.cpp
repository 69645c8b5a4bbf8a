#include "cpu/llvm/jit.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <numbers>
#include <sstream>
#include <thread>

#include "mapping.h"
#include "runtime/cpu.h"
#include "support/dtype.h"
#include "support/error.h"

namespace opwright {
namespace {

using Builder = llvm::IRBuilder<>;
using llvm::Value;

Formula plus(double addend) {
  return [=](Builder& builder, Value* x) {
    return builder.CreateFAdd(x, llvm::ConstantFP::get(x->getType(), addend));
  };
}

/// Calls an external function with x for each of its arguments.
Formula calling(const char* name, int arity = 1) {
  return [=](Builder& builder, Value* x) {
    const std::vector<llvm::Type*> types(arity, x->getType());
    const auto callee = builder.GetInsertBlock()->getModule()->getOrInsertFunction(
        name, llvm::FunctionType::get(x->getType(), types, false));
    return builder.CreateCall(callee, std::vector<Value*>(arity, x));
  };
}

std::string failure_of(const Formula& formula) {
  try {
    const Mapping<double> mapping(1, formula);
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::Internal);
    return error.what();
  }
  return "no failure";
}

std::string contents(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

TEST(MachineCode, CallsTheRuntime) {
  EXPECT_DOUBLE_EQ(Mapping<double>(1, calling("ow_lgamma"))({5})[0], std::log(24.0));
  EXPECT_DOUBLE_EQ(Mapping<double>(1, calling("ow_polygamma", 2))({1})[0],
                   std::numbers::pi * std::numbers::pi / 6);
}

TEST(MachineCode, ReachesNothingElseInTheProcess) {
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "cbrt", failure_of(calling("cbrt")));
}

TEST(MachineCode, RefusesAMalformedModule) {
  const Formula returns_early = [](Builder& builder, Value* x) {
    builder.CreateRetVoid();
    return x;
  };
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "malformed", failure_of(returns_early));
}

TEST(MachineCode, RefusesAModuleWithoutItsEntry) {
  llvm::LLVMContext context;
  llvm::Module module("empty", context);
  EXPECT_THROW(MachineCode(compile(module, host_processor(), "absent"), "absent"), Error);
}

TEST(MachineCode, LinksWhatLlvmMakesOfPowersAndRemainders) {
  for (const float base : {2.0F, 3.0F, 10.0F}) {
    const Mapping<float> power(4, [=](Builder& builder, Value* x) {
      Value* constant = llvm::ConstantFP::get(x->getType(), base);
      return builder.CreateBinaryIntrinsic(llvm::Intrinsic::pow, constant,
                                           builder.CreateFRem(x, constant));
    });
    EXPECT_FLOAT_EQ(power({base + 1.5F})[0], std::pow(base, 1.5F));
  }
}

template <typename T>
void expect_rounding_to(DType storage) {
  const Mapping<T> round_trip(4, [=](Builder& builder, Value* x) {
    llvm::Type* half = storage == DType::Float16 ? builder.getHalfTy() : builder.getBFloatTy();
    return builder.CreateFPExt(builder.CreateFPTrunc(x, x->getType()->getWithNewType(half)),
                               x->getType());
  });
  for (const T x : std::vector<T>{0.1F, -3.14159F, 1e-6F, 70000, 2049, 257}) {
    std::uint16_t element = 0;
    write_element(&element, storage, {.real = x});
    EXPECT_EQ(round_trip({x})[0], read_element(&element, storage).real) << x;
  }
}

TEST(MachineCode, ConvertsSixteenBitFloats) {
  for (const DType storage : {DType::Float16, DType::BFloat16}) {
    expect_rounding_to<float>(storage);
    expect_rounding_to<double>(storage);
  }
}

TEST(MachineCode, FusesNoProductWithASumUnasked) {
  const Mapping<float> square_less_one(
      16, [](Builder& builder, Value* x) { return plus(-1)(builder, builder.CreateFMul(x, x)); });
  EXPECT_EQ(square_less_one({1 + 0x1p-13F})[0], 0x1p-12F);
}

TEST(MachineCode, CompilesOnSeveralThreadsAtOnce) {
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([=] {
      for (int i = 10 * thread; i < 10 * (thread + 1); ++i) {
        EXPECT_EQ(Mapping<float>(8, plus(i))({1})[0], i + 1);
      }
    });
  }
}

TEST(MachineCode, UnmapsItsCode) {
  auto mapping = std::make_unique<Mapping<float>>(1, plus(1));
  auto* code = static_cast<char*>(const_cast<void*>(mapping->address()));
  char* page = code - (reinterpret_cast<std::uintptr_t>(code) % getpagesize());
  unsigned char resident = 0;
  EXPECT_EQ(mincore(page, 1, &resident), 0);
  mapping.reset();
  EXPECT_EQ(mincore(page, 1, &resident), -1);
}

TEST(MachineCode, DumpsListingsAndAddresses) {
  const std::filesystem::path folder = fmt::format("{}dump-{}", testing::TempDir(), getpid());
  const std::string addresses = fmt::format("/tmp/perf-{}.map", getpid());
  setenv("OPWRIGHT_DUMP", folder.c_str(), 1);
  const Mapping<float> mapping(16, plus(1));
  unsetenv("OPWRIGHT_DUMP");

  const std::string stem = folder / std::to_string(getpid());
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "fadd <16 x float>", contents(stem + "-0000-map.ll"));
  const std::string assembly = contents(stem + "-0001-map.s");
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "map:", assembly);
  EXPECT_EQ(assembly.find("zmm") != std::string::npos,
            runtime::vector_unit() == runtime::VectorUnit::Avx512);
  EXPECT_EQ(assembly.find("ymm") != std::string::npos,
            runtime::vector_unit() == runtime::VectorUnit::Avx2);
  const std::string line = contents(addresses);
  EXPECT_EQ(std::stoull(line, nullptr, 16), reinterpret_cast<std::uintptr_t>(mapping.address()));
  EXPECT_TRUE(line.ends_with(" map\n")) << line;
  std::filesystem::remove_all(folder);
  std::filesystem::remove(addresses);
}

}  // namespace
}  // namespace opwright
