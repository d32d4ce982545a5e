include(CMakePackageConfigHelpers)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(glowplug_capi SHARED ${sources})
target_compile_definitions(glowplug_capi PRIVATE GLOWPLUG_VERSION="${PROJECT_VERSION}")
target_include_directories(glowplug_capi PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(glowplug_capi PRIVATE glowplug_session)
target_link_options(glowplug_capi PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(glowplug_capi PROPERTIES OUTPUT_NAME glowplug EXPORT_NAME glowplug SOVERSION 1
                                               INSTALL_RPATH $ORIGIN/glowplug)

configure_file(glowplug.pc.in glowplug.pc @ONLY)
write_basic_package_version_file(glowplug-config-version.cmake COMPATIBILITY AnyNewerVersion)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
install(TARGETS glowplug_capi EXPORT glowplug LIBRARY DESTINATION lib)
install(EXPORT glowplug NAMESPACE glowplug:: FILE glowplug-config.cmake DESTINATION lib/cmake/glowplug)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/glowplug-config-version.cmake DESTINATION lib/cmake/glowplug)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/glowplug.pc DESTINATION lib/pkgconfig)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/glowplug DESTINATION include)
glowplug_bundle_libraries(glowplug_capi lib/glowplug)
