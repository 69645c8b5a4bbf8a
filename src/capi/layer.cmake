target_include_directories(opwright_capi PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(opwright_capi PRIVATE OPWRIGHT_VERSION="${PROJECT_VERSION}")

add_library(opwright SHARED $<TARGET_OBJECTS:opwright_capi>)
add_library(opwright::opwright ALIAS opwright)
target_link_libraries(opwright PRIVATE opwright_bindings)
target_include_directories(opwright INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
opwright_hide_symbols(opwright ${CMAKE_CURRENT_LIST_DIR}/exports.map)
# Its worker threads outlive `dlclose`, so its code must too.
target_link_options(opwright PRIVATE LINKER:-z,nodelete)
# Releases only add to the interface, so the name that programs ask for never changes.
set_target_properties(opwright PROPERTIES
  LINKER_LANGUAGE CXX SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
