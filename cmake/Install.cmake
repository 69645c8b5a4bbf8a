# What `cmake --install` gives: the library, its headers, the command, and the files by which CMake
# and pkg-config find them. No path in them is absolute, so the prefix can be moved.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/opwright)
set_target_properties(opwright_command PROPERTIES EXPORT_NAME command)
install(TARGETS opwright opwright_command EXPORT opwright)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/opwright TYPE INCLUDE)
install(EXPORT opwright NAMESPACE opwright:: FILE opwright-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(opwright-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/opwright-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH pkgconfig_to_include
     ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/opwright.pc.in opwright.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/opwright.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
