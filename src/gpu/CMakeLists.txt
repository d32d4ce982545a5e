glowplug_layer(gpu)
target_link_libraries(glowplug_gpu PUBLIC glowplug_provider glowplug_nvrtc PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(glowplug_gpu glowplug-nvrtc)

file(GLOB skeletons CONFIGURE_DEPENDS kernels/*.cuh)
add_custom_command(
  OUTPUT embedded_skeletons.cc
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/kernels -DOUTPUT=embedded_skeletons.cc
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_skeletons.cmake
  DEPENDS ${skeletons} embed_skeletons.cmake)
target_sources(glowplug_gpu PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_skeletons.cc)
# The linter runs before it exists.
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/embedded_skeletons.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
