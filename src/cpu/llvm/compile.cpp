#include "cpu/llvm/compile.h"

#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/IPO/AlwaysInliner.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/ADCE.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/LICM.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "cpu/llvm/digest.h"
#include "cpu/llvm/statements.h"
#include "cpu/llvm/stop_pass.h"
#include "support/dump.h"
#include "support/error.h"
#include "support/interruption.h"

namespace opwright {
namespace {

std::unique_ptr<llvm::TargetMachine> machine_for(const Processor& processor) {
  const auto lock = lock_back_ends();
  auto machine = llvm::orc::JITTargetMachineBuilder(llvm::Triple(processor.triple))
                     .setCPU(processor.model)
                     .setFeatures(processor.features)
                     .setRelocationModel(llvm::Reloc::PIC_)
                     .setCodeModel(llvm::CodeModel::Small)
                     .setCodeGenOptLevel(llvm::CodeGenOptLevel::Default)
                     .createTargetMachine();
  if (!machine) internal_error(llvm::toString(machine.takeError()));
  return std::move(*machine);
}

void set_target(llvm::Module& module, const llvm::TargetMachine& machine) {
#if LLVM_VERSION_MAJOR >= 21
  module.setTargetTriple(machine.getTargetTriple());
#else
  module.setTargetTriple(machine.getTargetTriple().str());
#endif
  module.setDataLayout(machine.createDataLayout());
  for (llvm::Function& function : module) {
    if (function.isIntrinsic()) continue;
    function.setDoesNotThrow();
    if (function.isDeclaration()) continue;
    // A private function has no symbol, and so no name in a profile.
    if (function.hasPrivateLinkage()) function.setLinkage(llvm::GlobalValue::InternalLinkage);
    function.addFnAttr("target-cpu", machine.getTargetCPU());
    function.addFnAttr("target-features", machine.getTargetFeatureString());
    // For some CPUs LLVM would otherwise split 512-bit vectors in two.
    function.addFnAttr("prefer-vector-width", "512");
  }
}

void verify(const llvm::Module& module) {
  std::string faults = "the generated LLVM IR is malformed:\n";
  llvm::raw_string_ostream stream(faults);
  if (llvm::verifyModule(module, &stream)) internal_error(faults);
}

/// The loops arrive vectorised and unrolled, so most of LLVM's usual passes would only cost time.
llvm::ModulePassManager cleanup_passes() {
  llvm::FunctionPassManager passes;
  passes.addPass(llvm::SROAPass(llvm::SROAOptions::ModifyCFG));
  passes.addPass(llvm::EarlyCSEPass());
  passes.addPass(llvm::InstCombinePass());
  // The state of a scan has just lost the casts of its addresses.
  passes.addPass(llvm::SROAPass(llvm::SROAOptions::ModifyCFG));
  passes.addPass(llvm::SimplifyCFGPass());
  passes.addPass(llvm::createFunctionToLoopPassAdaptor(llvm::LICMPass(llvm::LICMOptions()),
                                                       /*UseMemorySSA=*/true));
  passes.addPass(llvm::ADCEPass());

  llvm::ModulePassManager all;
  all.addPass(llvm::AlwaysInlinerPass());
  all.addPass(llvm::createModuleToFunctionPassAdaptor(std::move(passes)));
  return all;
}

void tidy(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  cleanup_passes().run(module, modules);
}

/// It leaves the module fit for nothing else.
std::string generate(llvm::TargetMachine& machine, llvm::Module& module,
                     llvm::CodeGenFileType type) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  expect(!machine.addPassesToEmitFile(passes, stream, nullptr, type),
         "LLVM cannot generate code for this processor");
  passes.add(new_stop_pass());
  passes.run(module);
  throw_if_interrupted();
  return std::string(bytes);
}

}  // namespace

std::unique_lock<std::mutex> lock_back_ends() {
  static std::mutex mutex;
  [[maybe_unused]] static const bool failed =
      llvm::InitializeNativeTarget() || llvm::InitializeNativeTargetAsmPrinter();
  return std::unique_lock(mutex);
}

std::string compile(const loops::Kernel& kernel, const Processor& processor, KnownObjects* known) {
  llvm::LLVMContext context;
  llvm::Module module("opwright", context);
  emit_kernel(kernel, module, kKernelEntry);
  if (known == nullptr) return compile(module, processor, kKernelEntry);
  std::string bitcode;
  llvm::raw_string_ostream stream(bitcode);
  llvm::WriteBitcodeToFile(module, stream);
  const std::string key = digest_of({bitcode});
  if (!known->contains(key)) known->emplace(key, compile(module, processor, kKernelEntry));
  return known->at(key);
}

std::string compile(llvm::Module& module, const Processor& processor, std::string_view name) {
  const std::unique_ptr<llvm::TargetMachine> machine = machine_for(processor);
  set_target(module, *machine);
  verify(module);
  tidy(module, *machine);
  if (is_dumping()) {
    std::string text;
    llvm::raw_string_ostream(text) << module;
    dump(std::string(name) + ".ll", text);
    dump(std::string(name) + ".s",
         generate(*machine, *llvm::CloneModule(module), llvm::CodeGenFileType::AssemblyFile));
  }
  return generate(*machine, module, llvm::CodeGenFileType::ObjectFile);
}

}  // namespace opwright
