#include <llvm/Support/TargetSelect.h>

#include "cpu/llvm/processor.h"

namespace opwright {
namespace {

using runtime::VectorUnit;

bool register_other_back_end() {
  const auto lock = lock_back_ends();
#ifdef __aarch64__
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
#else
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
#endif
  return true;
}

}  // namespace

Processor portable_processor(Architecture architecture, VectorUnit unit) {
  [[maybe_unused]] static const bool registered = register_other_back_end();
  if (architecture == Architecture::AArch64)
    return {architecture, VectorUnit::Baseline, "aarch64-unknown-linux-gnu", "generic", "+neon"};

  // An exported library's runtime tests for just these features.
  std::string features = kAlwaysGather;
  if (unit >= VectorUnit::Avx2) features += ",+avx2,+fma,+f16c,+bmi,+bmi2";
  if (unit >= VectorUnit::Avx512) features += ",+avx512f,+avx512dq,+avx512bw,+avx512vl";
  return {architecture, unit, "x86_64-unknown-linux-gnu", "x86-64", features};
}

}  // namespace opwright
