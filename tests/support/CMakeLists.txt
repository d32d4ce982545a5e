file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(glowplug_test_support STATIC ${sources})
target_include_directories(glowplug_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(glowplug_test_support PUBLIC glowplug_provider glowplug_passes)
# Building small graphs takes no time to run, and most of the time to compile goes on optimising it.
target_compile_options(glowplug_test_support PRIVATE -O0)
