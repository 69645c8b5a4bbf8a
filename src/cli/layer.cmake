target_link_libraries(opwright_cli PRIVATE CLI11::CLI11)
target_compile_definitions(opwright_cli PRIVATE OPWRIGHT_VERSION="${PROJECT_VERSION}")

add_executable(opwright_command ${CMAKE_CURRENT_LIST_DIR}/main.cpp)
target_link_libraries(opwright_command PRIVATE opwright_cli)
set_target_properties(opwright_command PROPERTIES
  OUTPUT_NAME opwright RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
