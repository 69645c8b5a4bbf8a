#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>

#include "cpu/llvm/processor.h"
#include "support/error.h"

namespace opwright {
namespace {

using runtime::VectorUnit;

Processor detect() {
  auto host = llvm::orc::JITTargetMachineBuilder::detectHost();
  if (!host) internal_error(llvm::toString(host.takeError()));
  const bool is_x86 = host->getTargetTriple().isX86();
  Processor processor{.architecture = is_x86 ? Architecture::X86_64 : Architecture::AArch64,
                      .unit = runtime::vector_unit(),
                      .triple = host->getTargetTriple().str(),
                      .model = host->getCPU(),
                      .features = host->getFeatures().getString()};
  if (!is_x86) return processor;
  processor.features.append(",").append(kAlwaysGather);
  // Taking a feature away also takes all that build on it.
  if (processor.unit == VectorUnit::Avx2) processor.features += ",-avx512f";
  if (processor.unit == VectorUnit::Baseline) processor.features += ",-avx";
  return processor;
}

}  // namespace

const Processor& host_processor() {
  // Never destroyed, as another thread may still compile while the process ends.
  static const Processor* const host = new Processor(detect());
  return *host;
}

}  // namespace opwright
