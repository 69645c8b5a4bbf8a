#include "cpu/llvm/stop_pass.h"

#include <llvm/IR/Module.h>
#include <llvm/Pass.h>

#include "support/interruption.h"

namespace opwright {
namespace {

class StopPass : public llvm::FunctionPass {
 public:
  StopPass() : FunctionPass(identity_) {}

  bool runOnFunction(llvm::Function& done) override {
    if (!Interruptible::flag()) return false;
    for (auto later = std::next(done.getIterator()); later != done.getParent()->end(); ++later)
      later->deleteBody();
    return true;
  }

 private:
  /// LLVM tells passes apart by this address.
  static inline char identity_ = 0;
};

}  // namespace

llvm::Pass* new_stop_pass() {
  return new StopPass;
}

}  // namespace opwright
