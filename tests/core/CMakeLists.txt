# The files in tests/core/<layer> make one program, which links that layer and those below it.
file(GLOB layers LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *)
list(FILTER layers EXCLUDE REGEX "\\.")
foreach(layer IN LISTS layers)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  add_executable(${layer}_test ${sources})
  target_include_directories(${layer}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${layer}_test PRIVATE opwright_${layer} GTest::gtest_main)
  add_test(NAME ${layer} COMMAND ${layer}_test)
  set_tests_properties(${layer} PROPERTIES ENVIRONMENT OPWRIGHT_CACHE_DIR=)
endforeach()

target_link_libraries(llvm_test PRIVATE opwright_llvm_headers)
# Its examples are written in the language.
target_link_libraries(compile_test PRIVATE opwright_elaborate opwright_autodiff)

# Generated code differs on the narrower vector units.
foreach(unit avx2 baseline)
  add_test(NAME llvm_${unit} COMMAND llvm_test)
  set_tests_properties(llvm_${unit} PROPERTIES ENVIRONMENT OPWRIGHT_CPU=${unit})
endforeach()

add_test(NAME advice_without_llvm
  COMMAND ${CMAKE_COMMAND} -G ${CMAKE_GENERATOR} -S ${PROJECT_SOURCE_DIR} -B without_llvm
          -DCMAKE_DISABLE_FIND_PACKAGE_LLVM=ON)
set_tests_properties(advice_without_llvm PROPERTIES
  PASS_REGULAR_EXPRESSION "without: LLVM.*apt-get install llvm-22-dev")
