#pragma once

namespace llvm {
class Pass;
}

namespace opwright {

/// A last pass for the code generator, which can neither be stopped nor be unwound. It takes one
/// function at a time through all its passes, so once this thread is interrupted, this pass empties
/// the functions that are still to come. The caller must then discard the output.
llvm::Pass* new_stop_pass();

}  // namespace opwright
