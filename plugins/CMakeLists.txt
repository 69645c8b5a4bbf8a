# What the frameworks call: a folder for each. None needs its framework in order to build. They are
# linked into the library that holds the compiler, so a process has one LLVM and one set of kernels.
file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
add_library(opwright_plugins STATIC ${sources})
target_include_directories(opwright_plugins PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(opwright_plugins PUBLIC opwright_hosts ${CMAKE_DL_LIBS})
target_compile_options(opwright_plugins PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
