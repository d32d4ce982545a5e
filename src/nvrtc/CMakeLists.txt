glowplug_layer(nvrtc)
target_link_libraries(glowplug_nvrtc PUBLIC glowplug_core PRIVATE ${CMAKE_DL_LIBS})

# Only the headers: libcuda and libnvrtc are loaded at run time.
find_path(GLOWPLUG_CUDA_INCLUDE_DIR nvrtc.h PATH_SUFFIXES targets/x86_64-linux/include REQUIRED)
target_include_directories(glowplug_nvrtc SYSTEM PUBLIC ${GLOWPLUG_CUDA_INCLUDE_DIR})

add_executable(glowplug-nvrtc main.cc)
target_link_libraries(glowplug-nvrtc PRIVATE glowplug_nvrtc)
set_target_properties(glowplug-nvrtc PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib INSTALL_RPATH $ORIGIN)
install(TARGETS glowplug-nvrtc RUNTIME DESTINATION lib/glowplug COMPONENT library)
