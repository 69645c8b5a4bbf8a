#include <cstdlib>
#include <exception>

// The C++ library's own would bring in a demangler of 50 kB. Like all of that library, this is
// local to the runtime.
void __gnu_cxx::__verbose_terminate_handler() {  // NOLINT(bugprone-reserved-identifier)
  std::abort();
}
