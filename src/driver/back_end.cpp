#include "driver/back_end.h"

#include "llvm/compile.h"
#include "loops/lower.h"
#include "schedule/choose.h"

namespace opwright {

std::string object_of(const Program& program, const Processor& processor) {
  return compile(loops::lower(choose_schedule(program, target_of(processor))), processor);
}

}  // namespace opwright
