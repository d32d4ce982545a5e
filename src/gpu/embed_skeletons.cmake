# Writes the .cuh files in FOLDER to OUTPUT as the table that gpu/skeletons.h declares.
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*.cuh)
set(source "#include \"gpu/skeletons.h\"\n\nstd::span<const glowplug::gpu::Skeleton> glowplug::gpu::skeletons() {\n")
string(APPEND source "  static constexpr Skeleton kAll[] = {\n")
foreach(name ${names})
  file(READ ${FOLDER}/${name} text)
  string(APPEND source "      {\"${name}\", R\"skeleton(${text})skeleton\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${source}  };\n  return kAll;\n}\n")
