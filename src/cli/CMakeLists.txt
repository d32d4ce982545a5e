find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(glowplug ${sources})
target_compile_definitions(glowplug PRIVATE GLOWPLUG_VERSION="${PROJECT_VERSION}")
target_link_libraries(glowplug PRIVATE glowplug_core glowplug_cpu glowplug_gpu glowplug_session CLI11::CLI11
                                       nlohmann_json::nlohmann_json)
target_compile_options(glowplug PRIVATE -O1)  # CLI11 and JSON are slow to optimise, and nothing here is hot
set_target_properties(glowplug PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
