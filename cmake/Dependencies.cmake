find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-22 /usr/lib/llvm-19)

find_program(OPWRIGHT_CCACHE ccache)
if(OPWRIGHT_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${OPWRIGHT_CCACHE})
endif()

# lld links LLVM's archives in a second, where GNU ld takes many.
if(EXISTS ${LLVM_TOOLS_BINARY_DIR}/ld.lld)
  add_link_options(-B${LLVM_TOOLS_BINARY_DIR} -fuse-ld=lld)
endif()
