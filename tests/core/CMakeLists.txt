find_package(GTest REQUIRED)

# The files in tests/core/<layer> make one program, which links that layer and those below it.
file(GLOB layers LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *)
list(FILTER layers EXCLUDE REGEX "\\.")
foreach(layer IN LISTS layers)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  add_executable(${layer}_test ${sources})
  target_include_directories(${layer}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${layer}_test PRIVATE opwright_${layer} GTest::gtest_main)
  add_test(NAME ${layer} COMMAND ${layer}_test)
endforeach()
