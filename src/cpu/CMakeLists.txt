find_package(hwy REQUIRED)

glowplug_layer(cpu)
target_link_libraries(glowplug_cpu PUBLIC glowplug_provider hwy::hwy PRIVATE Threads::Threads)

# AVX-512, AVX2, SSE4 and the baseline remain. The few loops that gain from a later target ask for it.
# Sanitizers do without SSE4, to build sooner.
set(disabled_targets "HWY_SSSE3|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2")
if(GLOWPLUG_SANITIZE)
  string(APPEND disabled_targets "|HWY_SSE4")
endif()
target_compile_definitions(glowplug_cpu PUBLIC "HWY_DISABLED_TARGETS=(${disabled_targets})")

# Register tiles exist only once their loops are unrolled, so the inner loops are optimised in every build type.
file(GLOB loops CONFIGURE_DEPENDS loops/*.cc)
# Highway includes each of them once for every target.
set_source_files_properties(${loops} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(NOT GLOWPLUG_SANITIZE)
  set_source_files_properties(${loops} tiles/tile_program.cc PROPERTIES COMPILE_OPTIONS "-O3;-fno-math-errno")
  # An AVX2 tile takes 15 of the 16 registers. Allocating loop by loop, GCC spills a sum, which halves the speed.
  set_property(SOURCE loops/panel.cc loops/avx2_byte_panel.cc loops/avx512_byte_panel.cc APPEND PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fira-region=one>)
endif()
