# Where the build counts coverage, each target is libFuzzer's, and its test replays its inputs.
# Elsewhere it has a plain mutator, and its test is a short seeded run.
add_library(fuzz_harness OBJECT harness.cpp)
target_include_directories(fuzz_harness PUBLIC ${PROJECT_SOURCE_DIR}/tests/core)
target_link_libraries(fuzz_harness PUBLIC opwright_cli)
if(OPWRIGHT_SANITIZE MATCHES fuzzer)
  target_link_options(fuzz_harness INTERFACE -fsanitize=fuzzer)
else()
  target_sources(fuzz_harness PRIVATE mutate.cpp)
endif()

add_custom_target(fuzzers)

function(fuzz_target name mutations)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_harness)
  add_dependencies(fuzzers fuzz_${name})
  file(GLOB arguments CONFIGURE_DEPENDS inputs/${name}/*)
  if(NOT OPWRIGHT_SANITIZE MATCHES fuzzer)
    list(PREPEND arguments 1 ${mutations})
  endif()
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${arguments})
  set_tests_properties(fuzz_${name} PROPERTIES
    ENVIRONMENT "OPWRIGHT_CACHE_DIR=;OPWRIGHT_GUARD_PAGES=1")
endfunction()

fuzz_target(source 20000)
fuzz_target(bound_op 5000)
fuzz_target(npy 50000)
fuzz_target(compiler 200)
