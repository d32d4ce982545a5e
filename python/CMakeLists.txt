find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS NOMINSIZE src/arrays.cc src/dlpack.cc src/module.cc src/sessions.cc
                    src/tools.cc src/value.cc)
set_target_properties(_core PROPERTIES UNITY_BUILD ON)
target_compile_definitions(_core PRIVATE GLOWPLUG_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE glowplug_core glowplug_cpu glowplug_gpu glowplug_session Python::NumPy)

# The package holds the program too, and in lib/ the plugin and the libraries that all three load.
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib)
set_target_properties(glowplug PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME python)
install(DIRECTORY glowplug DESTINATION . PATTERN __pycache__ EXCLUDE)
install(TARGETS _core LIBRARY DESTINATION glowplug)
install(TARGETS glowplug_ort_plugin LIBRARY DESTINATION glowplug/lib)
install(TARGETS glowplug-nvrtc RUNTIME DESTINATION glowplug/lib)
install(TARGETS glowplug RUNTIME DESTINATION glowplug/bin)
glowplug_bundle_libraries(_core glowplug/lib)
