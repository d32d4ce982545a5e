#!/usr/bin/env bash
# Installs the C library, moves it, and builds and runs the examples against that copy. Usage: c_library.sh BUILD CMAKE
# Needs pkg-config.
set -euo pipefail
build=$1 cmake=$2
examples=$(realpath "$(dirname "$0")/../../examples/c")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

"$cmake" --install "$build" --component library --prefix "$work/first"
mv first prefix
test -x prefix/lib/glowplug/glowplug-nvrtc

"$cmake" -S "$examples" -B examples -DCMAKE_PREFIX_PATH="$work/prefix"
"$cmake" --build examples
read -ra flags < <(PKG_CONFIG_PATH=prefix/lib/pkgconfig pkg-config --cflags --libs glowplug)
cc -std=c99 -pedantic -Wall -Werror "$examples/classify.c" "${flags[@]}" -Wl,-rpath,"$work/prefix/lib" -o with_pkg_config

for program in examples/classify_c examples/classify_cpp ./with_pkg_config; do
  "$program" "$examples/classifier.onnxtxt" | diff - <(printf '0.867 0.117 0.016\n0.245 0.665 0.090\n')
done

echo "Exported symbols that are not the API's, and libraries from outside the prefix and the system:"
nm --dynamic --defined-only --format=just-symbols prefix/lib/libglowplug.so > symbols
ldd "$work/prefix/lib/libglowplug.so" | grep '=>' > libraries
if grep -v '^glowplug_' symbols || grep -vE "=> ($work/prefix|/lib|/usr/lib)|libstdc\+\+|libgcc_s" libraries; then exit 1; fi
