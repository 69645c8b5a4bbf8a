# conda-forge's libraries are newer than the system's, and a host may already have loaded those. So
# with its compiler, each shared library that we make holds what it needs of them.
string(REGEX MATCH "-conda-" OPWRIGHT_IS_CONDA ${CMAKE_CXX_COMPILER})
if(OPWRIGHT_IS_CONDA)
  string(APPEND CMAKE_MODULE_LINKER_FLAGS " -static-libstdc++")
  string(APPEND CMAKE_SHARED_LINKER_FLAGS " -static-libstdc++")
endif()

find_package(Threads REQUIRED)
find_package(fmt QUIET)
find_package(CLI11 QUIET)
# LLVM's static libraries need these two.
set(ZLIB_USE_STATIC_LIBS ${OPWRIGHT_IS_CONDA})
find_package(ZLIB QUIET)
find_library(OPWRIGHT_ZSTD zstd)

# A machine's default LLVM is often too old, so the supported ones are looked for by name first.
if(NOT LLVM_DIR AND NOT DEFINED ENV{LLVM_DIR})
  find_path(OPWRIGHT_LLVM_PACKAGE LLVMConfig.cmake NO_DEFAULT_PATH
    PATHS /usr/lib/llvm-22 /usr/lib/llvm-19 PATH_SUFFIXES lib/cmake/llvm)
  set(LLVM_DIR ${OPWRIGHT_LLVM_PACKAGE})
endif()
find_package(LLVM QUIET CONFIG)

set(missing "")
if(NOT LLVM_FOUND OR LLVM_VERSION_MAJOR LESS 19)
  list(APPEND missing "LLVM 22 or 19")
  # Or the next run would return to the one that is too old.
  unset(LLVM_DIR CACHE)
endif()
if(NOT fmt_FOUND)
  list(APPEND missing fmt)
endif()
if(NOT CLI11_FOUND)
  list(APPEND missing CLI11)
endif()
if(NOT ZLIB_FOUND OR NOT OPWRIGHT_ZSTD)
  list(APPEND missing "zlib and zstd")
endif()
if(missing)
  list(JOIN missing "; " missing)
  message(FATAL_ERROR
    "opwright cannot be built without: ${missing}. On Debian or Ubuntu, run\n"
    "  sudo apt-get update && sudo apt-get install llvm-22-dev "
    "libfmt-dev libcli11-dev libzstd-dev zlib1g-dev\n"
    "Where there is no llvm-22-dev, llvm-19-dev will do. For an LLVM in another place, set\n"
    "  CMAKE_ARGS=-DLLVM_DIR=<prefix>/lib/cmake/llvm\n"
    "On any Linux, `./dev package` builds wheels with conda-forge's toolchain.\n")
endif()
message(STATUS "Using LLVM ${LLVM_PACKAGE_VERSION}")

find_program(OPWRIGHT_CCACHE ccache)
if(OPWRIGHT_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${OPWRIGHT_CCACHE})
endif()

# What we build must run where neither zstd nor fmt is installed. LLVM asks for the shared zstd, and
# Debian has no static fmt, so fmt's few compiled functions are built here from its headers.
if(TARGET zstd::libzstd_shared AND TARGET zstd::libzstd_static AND TARGET LLVMSupport)
  get_target_property(needs LLVMSupport INTERFACE_LINK_LIBRARIES)
  list(TRANSFORM needs REPLACE libzstd_shared libzstd_static)
  set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES "${needs}")
endif()
add_library(opwright_fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt_functions.cpp)
target_link_libraries(opwright_fmt PUBLIC fmt::fmt)
if(fmt_VERSION VERSION_GREATER_EQUAL 11)
  # These have fmt::join only there, and no longer have fmt::format in <fmt/core.h>.
  target_compile_options(opwright_fmt PUBLIC "SHELL:-include fmt/ranges.h")
endif()

# The system's linker is used, though lld is faster. GCC can emit an empty unwind entry at the address
# of the next function, and lld indexes that one, so an exception thrown there aborts the process.
