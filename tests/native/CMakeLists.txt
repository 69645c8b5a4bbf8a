# These use the shared library and its public headers alone, as any program does.
find_package(dlpack REQUIRED)

add_executable(c_test c_test.c c_calls.c c_misuse.c c_tensors.c c_version_1.c)
target_link_libraries(c_test PRIVATE dlpack::dlpack m)
add_executable(cpp_test cpp_test.cpp)
target_link_libraries(cpp_test PRIVATE GTest::gtest_main Threads::Threads)
add_executable(c_example ${PROJECT_SOURCE_DIR}/examples/c/ranked_pool.c)
add_executable(cpp_example ${PROJECT_SOURCE_DIR}/examples/cpp/spirals.cpp)

set(programs c_test cpp_test c_example cpp_example)
foreach(program IN LISTS programs)
  target_link_libraries(${program} PRIVATE opwright::opwright)
  target_compile_options(${program} PRIVATE -Wall -Wextra -Wpedantic -Wshadow)
  set_target_properties(${program} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  add_test(NAME native_${program} COMMAND ${program})
  set_tests_properties(native_${program} PROPERTIES ENVIRONMENT OPWRIGHT_CACHE_DIR=)
endforeach()

# All that `./dev test native` needs.
add_custom_target(native_tests DEPENDS ${programs} cli_test opwright_command)
