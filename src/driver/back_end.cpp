#include "driver/back_end.h"

#include "llvm/compile.h"
#include "loops/lower.h"
#include "schedule/choose.h"

namespace opwright {

std::string object_of(const Program& program, const Processor& processor, const Target& target) {
  return compile(loops::lower(choose_schedule(program, target)), processor);
}

}  // namespace opwright
