# The runtime of exported libraries, as an archive that needs only the C library. It is a
# project of its own, as it is built for each architecture, and without the outer build's flags.
cmake_minimum_required(VERSION 3.22)
project(opwright_standalone LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
add_compile_options(-O2 -ffunction-sections -fdata-sections)
# A unique symbol could not be made local.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)

# Nothing that kernels reach uses fmt, so its declarations are enough. They get a folder of their
# own, since the one that they are in may hold another architecture's C library.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
file(CREATE_LINK ${OPWRIGHT_FMT_HEADERS} ${PROJECT_BINARY_DIR}/include/fmt SYMBOLIC)
add_library(opwright_fmt INTERFACE)
target_include_directories(opwright_fmt INTERFACE ${PROJECT_BINARY_DIR}/include)
target_compile_definitions(opwright_fmt INTERFACE FMT_DEPRECATED_HEAVY_CORE)

find_package(Threads REQUIRED)
cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
include(${PROJECT_SOURCE_DIR}/cmake/Layer.cmake)
opwright_layer(support)
# As one object it would draw in the C++ library's streams and locales, whose initialisers are kept.
set_target_properties(opwright_support PROPERTIES UNITY_BUILD OFF)
opwright_layer(runtime USES support)

# The matrix kernels throw nothing, and their many small functions' unwind tables would take 25 KB.
file(GLOB kernels ${PROJECT_SOURCE_DIR}/src/runtime/multiply_*.cpp)
set_property(SOURCE ${kernels} APPEND PROPERTY
  COMPILE_OPTIONS -fno-exceptions -fno-asynchronous-unwind-tables -fno-unwind-tables -falign-functions=1)

add_library(entries STATIC call.cpp entries.cpp messages.cpp terminate.cpp)
target_link_libraries(entries PRIVATE opwright_runtime)
# Every exported library carries these, which only check arguments and word errors.
target_compile_options(entries PRIVATE -Wall -Wextra -Os)

add_custom_command(OUTPUT runtime.a
  COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} -DNM=${CMAKE_NM} -DAR=${CMAKE_AR}
          -DOBJCOPY=${CMAKE_OBJCOPY} -DSUPPORT=$<TARGET_FILE:opwright_support>
          "-DOBJECTS=$<TARGET_OBJECTS:entries>;$<TARGET_OBJECTS:opwright_runtime>"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/link.cmake
  DEPENDS entries opwright_runtime opwright_support link.cmake merge.ld VERBATIM)
add_custom_target(runtime ALL DEPENDS runtime.a)
